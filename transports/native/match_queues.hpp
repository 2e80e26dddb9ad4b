#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "call/call.hpp"

// Both sides of matching by source and tag, oldest first, in a constant time for each message.

namespace hocket::detail {

/// Receives that no message has matched.
class PostedReceives {
 public:
  void add(Transfer& receive) { newest_.push_back(&receive); }
  /// Null if none fits.
  Transfer* take(int source, int tag) {
    if (!queues_.empty() || newest_.empty() || !fits(*newest_.front(), source, tag)) {
      return take_from_queues(source, tag);
    }
    Transfer* oldest = newest_.front();
    newest_.size() == 1 ? newest_.pop_back() : newest_.pop_front();  // That one never frees.
    return oldest;
  }
  /// Says whether it was there.
  bool remove(const Transfer& receive);

 private:
  struct Entry {
    std::uint64_t number;
    Transfer* receive;
  };

  static bool fits(const Transfer& receive, int source, int tag) {
    return receive.tag() == tag && (receive.peer == any_source || receive.peer == source);
  }
  void sort_into_queues();
  Transfer* take_from_queues(int source, int tag);

  /// Messages mostly come in the order of their receives, which then need no queues.
  std::deque<Transfer*> newest_;
  std::unordered_map<std::uint64_t, std::list<Entry>> queues_;  ///< None is empty.
  std::uint64_t added_ = 0;
};

/// A message that came before its receive.
struct Arrival {
  int source = 0;
  Signature signature;
  std::optional<std::uint32_t> announced_as;
  std::vector<std::byte> payload;
  bool is_whole = true;
};

class UnexpectedMessages {
 public:
  void add(std::shared_ptr<Arrival> arrival);
  /// Null if none fits. `source` may be `any_source`.
  std::shared_ptr<Arrival> take(int source, int tag) {
    return by_tag_.empty() ? nullptr : take_from_queues(source, tag);
  }
  /// By source and tag, with `peer` as the source.
  [[nodiscard]] std::vector<Transfer> list() const;

 private:
  using Queue = std::list<std::shared_ptr<Arrival>>;

  std::shared_ptr<Arrival> take_from_queues(int source, int tag);

  // No queue is empty.
  std::unordered_map<int, Queue> by_tag_;
  std::unordered_map<std::uint64_t, std::list<Queue::iterator>> by_source_and_tag_;
};

}  // namespace hocket::detail
