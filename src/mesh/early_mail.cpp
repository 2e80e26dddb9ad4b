#include "mesh/early_mail.hpp"

#include <utility>

namespace hocket::detail {

void EarlyMail::add(GroupId group, Item item) {
  Box& box = boxes_[group];
  Sender& sender = box.senders[item.peer];
  if (const auto* notes = std::get_if<Notes>(&item.message);
      notes != nullptr && notes->standing == Notes::Standing::closed) {
    sender = notes->cause ? Sender::failed : Sender::closed;
  }
  box.items.push_back(std::move(item));
  tidy(group, box);
  forget_oldest_deserted();
}

std::list<EarlyMail::Item> EarlyMail::take(GroupId group) {
  auto found = boxes_.extract(group);
  if (!found) {
    return {};
  }
  if (const auto place = found.mapped().place_among_deserted) {
    deserted_.erase(*place);
  }
  return std::move(found.mapped().items);
}

void EarlyMail::on_departure(int peer, bool has_died) {
  for (auto& [group, box] : boxes_) {
    if (const auto sender = box.senders.find(peer);
        sender != box.senders.end() && sender->second == Sender::present) {
      sender->second = has_died ? Sender::failed : Sender::closed;
      tidy(group, box);
    }
  }
  forget_oldest_deserted();
}

// Shared memory is used only once both sides have answered, which a leaver never will. But a stream
// may hold a message from one that closed in good order.
void EarlyMail::tidy(GroupId group, Box& box) {
  bool is_deserted = true;
  box.items.remove_if([&](const Item& item) {
    const Sender sender = box.senders[item.peer];
    if (sender == Sender::present || (item.stream && sender == Sender::closed)) {
      is_deserted = false;
      return false;
    }
    return item.stream || std::holds_alternative<Sharing>(item.message);
  });
  if (is_deserted && !box.place_among_deserted) {
    box.place_among_deserted = deserted_.insert(deserted_.end(), group);
  } else if (!is_deserted && box.place_among_deserted) {
    deserted_.erase(*box.place_among_deserted);
    box.place_among_deserted.reset();
  }
}

// A group that is made even later than that still fails, by its timeout at worst.
void EarlyMail::forget_oldest_deserted() {
  constexpr std::size_t most_deserted = 1024;
  while (deserted_.size() > most_deserted) {
    take(deserted_.front());
  }
}

}  // namespace hocket::detail
