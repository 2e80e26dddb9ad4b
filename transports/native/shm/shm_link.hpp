#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "native/link.hpp"
#include "native/shm/arena.hpp"
#include "native/shm/regions.hpp"
#include "native/shm/segment.hpp"

namespace hocket::detail {

/// The wakeups of the peers that have been given a message or room, notified together behind one
/// fence.
class DueWakeups {
 public:
  enum class Reason : std::uint8_t { none, room, message };

  /// One for each link.
  struct Entry {
    FutexEvent& wakeup;
    const std::atomic<bool>* wants_room;  ///< Null if it may always.
    Reason reason = Reason::none;
    Entry* next = nullptr;
  };

  void add(Entry& entry, Reason reason) {
    if (std::exchange(entry.reason, std::max(entry.reason, reason)) == Reason::none) {
      entry.next = std::exchange(first_, &entry);
    }
  }
  void notify() {
    if (first_ != nullptr) {
      FutexEvent::fence();
      for (; first_ != nullptr; first_ = first_->next) {
        if (std::exchange(first_->reason, Reason::none) == Reason::message ||
            first_->wants_room == nullptr || first_->wants_room->load(std::memory_order_relaxed)) {
          first_->wakeup.notify_after_fence();
        }
      }
    }
  }

 private:
  Entry* first_ = nullptr;
};

/// A link through two segments: each side writes in its own and reads straight from the other's.
class ShmLink final : public Link {
 public:
  struct Ends {
    int peer;
    const Segment& own;
    const Segment& theirs;
    Mailbox& outbox;
    Arena& arena;
    Mailbox& inbox;
    const std::byte* peer_arena;
    Traffic traffic = Traffic::tagged;
    Crew& crew = Crew::none();
  };

  ShmLink(Ends ends, Regions& regions, DueWakeups& due_wakeups)
      : ends_(ends),
        regions_(regions),
        due_wakeups_(due_wakeups),
        wakeup_{ends.theirs.wakeup(),
                ends.traffic == Traffic::collective ? &ends.theirs.awaits_readers() : nullptr} {}

  bool send(const Outgoing& message) override;
  std::size_t assured_length() override;
  bool has_loans() override;
  /// For after the loans have been recalled: a peer that has stalled in a deposit could still
  /// finish.
  void recall_deposits();
  [[nodiscard]] bool may_share_core() const override {
    return ends_.own.core().load(std::memory_order_relaxed) ==
           ends_.theirs.core().load(std::memory_order_relaxed);
  }
  const Envelope* peek() override;
  bool has_whole_message() override;
  bool take(std::byte* destination, Stores stores) override;
  const std::byte* view() override;
  [[nodiscard]] bool rewrites_payload() const override { return next_in().where == Slot::in_tray; }
  void deposit(const std::byte* result) override;
  bool release() override;

 private:
  /// Puts a payload that is too long for the slot where the reader can find it, and says where in
  /// `slot`.
  bool place(const Outgoing& message, Slot& slot);
  /// The other end of that.
  const std::byte* locate(const Slot& slot);
  void await_reader() const {
    if (!ends_.own.awaits_readers().load(std::memory_order_relaxed)) {
      ends_.own.awaits_readers().store(true, std::memory_order_relaxed);
      ends_.own.wakeup().notify();  // Look again before sleeping: the reader may have missed it.
    }
  }
  /// For the swapped message `number` of this rank (side 0) or of the peer (side 1).
  [[nodiscard]] std::byte* tray(std::size_t side, std::size_t number) const {
    constexpr std::size_t each = std::tuple_size_v<Trays>;
    const Segment& owner = (side + (number / each)) % 2 == 0 ? ends_.own : ends_.theirs;
    return owner.trays()[number % each].data();
  }
  [[nodiscard]] const Slot& next_in() const {
    return ends_.inbox.slots[received_ % Mailbox::capacity];
  }

  Ends ends_;
  Regions& regions_;
  DueWakeups& due_wakeups_;
  DueWakeups::Entry wakeup_;
  std::uint64_t sent_ = ends_.outbox.consumed;
  std::uint64_t known_consumed_ = sent_;
  std::optional<std::uint64_t> last_loan_;
  std::deque<const std::byte*> deposited_;  ///< Results that the peer has yet to be told of.
  std::size_t trays_filled_ = 0;
  std::size_t trays_emptied_ = 0;
  std::uint64_t received_ = ends_.inbox.consumed;
  bool recalled_ = false;
  Envelope peeked_;
  AdaptiveCopy fill_tray_ = AdaptiveCopy::to_cache(ends_.crew);
  AdaptiveCopy empty_tray_ = AdaptiveCopy::from_tray(ends_.crew);
  AdaptiveCopy fill_deposit_ = AdaptiveCopy::to_cache(ends_.crew);
  AdaptiveCopy fill_output_ = AdaptiveCopy::to_cache(ends_.crew);
  AdaptiveCopy fill_large_output_ = AdaptiveCopy::to_memory(ends_.crew);
};

// These are most of a small call.

inline bool ShmLink::send(const Outgoing& message) {
  if (sent_ - known_consumed_ == Mailbox::capacity) {
    known_consumed_ = ends_.outbox.consumed.load(std::memory_order_acquire);
    if (sent_ - known_consumed_ == Mailbox::capacity) {
      await_reader();
      return false;
    }
  }
  Slot& slot = ends_.outbox.slots[sent_ % Mailbox::capacity];
  if (const std::size_t length = message.envelope.length; length <= slot.bytes.size()) {
    copy_bytes(slot.bytes.data(), message.payload, length);
    slot.where = Slot::in_slot;
  } else if (!place(message, slot)) {
    await_reader();
    return false;
  }
  slot.set_envelope(message.envelope);
  slot.stamp.store(static_cast<std::uint32_t>(++sent_), std::memory_order_release);
  if (message.is_swapped) {  // So the peer is not yet polling the next slots.
    prepare_to_write(&ends_.outbox.slots[(sent_ + 1) % Mailbox::capacity]);
  }
  due_wakeups_.add(wakeup_, DueWakeups::Reason::message);
  return true;
}

inline bool ShmLink::has_whole_message() {
  const auto next = static_cast<std::uint32_t>(received_ + 1);
  return next_in().stamp.load(std::memory_order_acquire) == next && !recalled_;
}

inline const Envelope* ShmLink::peek() {
  if (!has_whole_message()) {
    return nullptr;
  }
  next_in().get_envelope(peeked_);
  return &peeked_;
}

inline const std::byte* ShmLink::view() {
  const Slot& slot = next_in();
  return slot.where == Slot::in_slot && slot.head.length <= slot.bytes.size() ? slot.bytes.data()
                                                                              : locate(slot);
}

inline bool ShmLink::release() {
  if (next_in().where == Slot::in_tray) {
    ++trays_emptied_;
  } else if (next_in().is_loan()) {
    std::atomic_thread_fence(std::memory_order_acquire);  // The payload was read before the flag.
    if (ends_.theirs.loans_recalled().load(std::memory_order_relaxed)) {
      recalled_ = true;
      return false;
    }
  }
  ends_.inbox.consumed.store(++received_, std::memory_order_release);
  due_wakeups_.add(wakeup_, DueWakeups::Reason::room);
  return true;
}

}  // namespace hocket::detail
