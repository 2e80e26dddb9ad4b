#include "native/match_queues.hpp"

#include <algorithm>
#include <atomic>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

std::uint64_t key_of(int source, int tag) {
  return std::uint64_t{static_cast<std::uint32_t>(source)} << 32U | static_cast<std::uint32_t>(tag);
}

/// What a receive can have asked for if a message is to fit it.
class Keys {
 public:
  Keys(int source, int tag)
      : keys_{key_of(source, tag), key_of(any_source, tag), key_of(source, any_tag),
              key_of(any_source, any_tag)},
        count_(tag >= 0 ? 4 : 2) {}

  [[nodiscard]] const std::uint64_t* begin() const { return keys_.data(); }
  [[nodiscard]] const std::uint64_t* end() const { return keys_.data() + count_; }

 private:
  std::array<std::uint64_t, 4> keys_;
  int count_;
};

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
  auto found = queues_.end();
  for (const std::uint64_t key : Keys(source, tag)) {
    if (const auto queue = queues_.find(key);
        queue != queues_.end() &&
        (found == queues_.end() || queue->second.front().number < found->second.front().number)) {
      found = queue;
    }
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

[[gnu::noinline]] void UnexpectedMessages::add(const std::shared_ptr<Arrival>& arrival, Age age) {
  for (int way = 0; const std::uint64_t key : Keys(arrival->source, arrival->signature.root)) {
    Arrival::Queue& queue = queues_[key];
    arrival->places[way++] =
        queue.insert(age == Age::newest ? queue.end() : queue.begin(), arrival);
  }
}

[[gnu::noinline]] std::shared_ptr<Arrival> UnexpectedMessages::take_from_queues(int source,
                                                                                int tag) {
  const auto found = queues_.find(key_of(source, tag));
  if (found == queues_.end()) {
    return nullptr;
  }
  std::shared_ptr<Arrival> arrival = found->second.front();
  for (int way = 0; const std::uint64_t key : Keys(arrival->source, arrival->signature.root)) {
    extract(queues_, queues_.find(key), arrival->places[way++]);
  }
  return arrival;
}

const Arrival* UnexpectedMessages::find(int source, int tag) const {
  const auto found = queues_.find(key_of(source, tag));
  return found != queues_.end() ? found->second.front().get() : nullptr;
}

std::uint64_t UnexpectedMessages::claim(int source, int tag) {
  static std::atomic<std::uint64_t> last_ticket;  // So that no other group's is taken for it.
  return claimed_.emplace(++last_ticket, take(source, tag)).first->first;
}

[[gnu::noinline]] std::shared_ptr<Arrival> UnexpectedMessages::take_claimed(std::uint64_t ticket) {
  auto entry = claimed_.extract(ticket);
  if (!entry) {
    fail(ErrorCode::system, "recv: `message` has been received, or is another communicator's");
  }
  return std::move(entry.mapped());
}

std::vector<std::shared_ptr<const Arrival>> UnexpectedMessages::whole_ones() const {
  std::vector<std::shared_ptr<const Arrival>> whole;
  const std::uint64_t users = key_of(any_source, any_tag);
  for (const auto& [key, queue] : queues_) {
    std::ranges::copy_if(queue, std::back_inserter(whole), [&, own = key](const auto& arrival) {
      const int tag = arrival->signature.root;
      const bool is_private = tag < 0;
      return own == (is_private ? key_of(any_source, tag) : users) && arrival->is_whole &&
             !arrival->announced_as;
    });
  }
  return whole;
}

std::vector<Transfer> UnexpectedMessages::list() const {
  std::vector<Transfer> sends;
  if (const auto all = queues_.find(key_of(any_source, any_tag)); all != queues_.end()) {
    for (const std::shared_ptr<Arrival>& arrival : all->second) {
      sends.push_back({arrival->signature, arrival->source});
    }
  }
  for (const auto& [ticket, arrival] : claimed_) {
    sends.push_back({arrival->signature, arrival->source});
  }
  return sends;
}

}  // namespace hocket::detail
