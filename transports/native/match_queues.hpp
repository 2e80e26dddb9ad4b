#pragma once

#include <cstddef>
#include <cstdint>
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
  void add(Transfer& receive) {
    if (only_ == nullptr && queues_.empty()) {
      only_ = &receive;
    } else {
      add_to_queues(receive);
    }
  }
  /// Null if none fits.
  Transfer* take(int source, int tag) {
    if (only_ == nullptr) {
      return take_from_queues(source, tag);
    }
    const bool fits = only_->tag() == tag && (only_->peer == any_source || only_->peer == source);
    return fits ? std::exchange(only_, nullptr) : nullptr;
  }
  /// Says whether it was there.
  bool remove(const Transfer& receive);

 private:
  struct Entry {
    std::uint64_t number;
    Transfer* receive;
  };

  void add_to_queues(Transfer& receive);
  Transfer* take_from_queues(int source, int tag);

  Transfer* only_ = nullptr;  ///< One by itself is the usual case, and then needs no allocation.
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
