#pragma once

#include <array>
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
// Negative tags are the library's own, and `any_tag` leaves them alone.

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
    return (receive.tag() == tag || (receive.tag() == any_tag && tag >= 0)) &&
           (receive.peer == any_source || receive.peer == source);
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
  using Queue = std::list<std::shared_ptr<Arrival>>;

  int source = 0;
  Signature signature;
  std::optional<std::uint32_t> announced_as;
  std::vector<std::byte> payload;
  bool is_whole = true;
  bool has_spent_credit = true;
  Transfer* delivery = nullptr;  ///< This rank's own send, if that waits for the receive.
  std::array<Queue::iterator, 4> places;
};

enum class Age : std::uint8_t { newest, oldest };

class UnexpectedMessages {
 public:
  void add(const std::shared_ptr<Arrival>& arrival, Age age = Age::newest);
  /// Null if none fits. They may be `any_source` and `any_tag`.
  std::shared_ptr<Arrival> take(int source, int tag) {
    return queues_.empty() ? nullptr : take_from_queues(source, tag);
  }
  /// The same, but it stays.
  [[nodiscard]] const Arrival* find(int source, int tag) const;
  /// Sets aside what `find` has found, and returns its ticket.
  std::uint64_t claim(int source, int tag);
  /// Throws if the ticket is not good.
  std::shared_ptr<Arrival> take_claimed(std::uint64_t ticket);
  [[nodiscard]] bool empty() const { return queues_.empty(); }
  /// Those with tags of the user's, oldest first, with `peer` as the source.
  [[nodiscard]] std::vector<Transfer> list() const;
  /// Those that need no more from their senders, under any tag. Each tag's are oldest first.
  [[nodiscard]] std::vector<std::shared_ptr<const Arrival>> whole_ones() const;

 private:
  std::shared_ptr<Arrival> take_from_queues(int source, int tag);

  /// A message is in a queue for each way to ask for it. None is empty.
  std::unordered_map<std::uint64_t, Arrival::Queue> queues_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Arrival>> claimed_;
};

}  // namespace hocket::detail
