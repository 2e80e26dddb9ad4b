#include "native/match_queues.hpp"

#include <algorithm>

namespace hocket::detail {

namespace {

std::uint64_t key_of(int source, int tag) {
  return std::uint64_t{static_cast<std::uint32_t>(source)} << 32U | static_cast<std::uint32_t>(tag);
}

/// Removes an entry from the queue at `found`, and the queue too if that empties it.
template <class Queues, class Position>
auto extract(Queues& queues, typename Queues::iterator found, Position position) {
  auto entry = std::move(*position);
  found->second.erase(position);
  if (found->second.empty()) {
    queues.erase(found);
  }
  return entry;
}

}  // namespace

void PostedReceives::sort_into_queues() {
  for (Transfer* receive : newest_) {
    queues_[key_of(receive->peer, receive->tag())].push_back({added_++, receive});
  }
  newest_.clear();
}

[[gnu::noinline]] Transfer* PostedReceives::take_from_queues(int source, int tag) {
  sort_into_queues();
  auto found = queues_.find(key_of(source, tag));
  const auto for_any = queues_.find(key_of(any_source, tag));
  if (for_any != queues_.end() &&
      (found == queues_.end() || for_any->second.front().number < found->second.front().number)) {
    found = for_any;
  }
  return found == queues_.end() ? nullptr : extract(queues_, found, found->second.begin()).receive;
}

bool PostedReceives::remove(const Transfer& receive) {
  sort_into_queues();
  const auto found = queues_.find(key_of(receive.peer, receive.tag()));
  if (found == queues_.end()) {
    return false;
  }
  const auto position = std::ranges::find(found->second, &receive, &Entry::receive);
  return position != found->second.end() && extract(queues_, found, position).receive != nullptr;
}

[[gnu::noinline]] void UnexpectedMessages::add(std::shared_ptr<Arrival> arrival) {
  Queue& queue = by_tag_[arrival->signature.root];
  auto& positions = by_source_and_tag_[key_of(arrival->source, arrival->signature.root)];
  positions.push_back(queue.insert(queue.end(), std::move(arrival)));
}

[[gnu::noinline]] std::shared_ptr<Arrival> UnexpectedMessages::take_from_queues(int source,
                                                                                int tag) {
  const auto with_tag = by_tag_.find(tag);
  if (with_tag == by_tag_.end()) {
    return nullptr;
  }
  const auto found = by_source_and_tag_.find(
      key_of(source == any_source ? with_tag->second.front()->source : source, tag));
  if (found == by_source_and_tag_.end()) {
    return nullptr;
  }
  return extract(by_tag_, with_tag, extract(by_source_and_tag_, found, found->second.begin()));
}

std::vector<Transfer> UnexpectedMessages::list() const {
  std::vector<Transfer> sends;
  for (const auto& [tag, queue] : by_tag_) {
    for (const std::shared_ptr<Arrival>& arrival : queue) {
      sends.push_back({arrival->signature, arrival->source});
    }
  }
  std::ranges::stable_sort(sends, {},
                           [](const auto& send) { return key_of(send.peer, send.tag()); });
  return sends;
}

}  // namespace hocket::detail
