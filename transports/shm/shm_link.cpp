#include "shm/shm_link.hpp"

#include <cstring>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

/// Below this, copying is quicker than waiting for the loan to come back.
constexpr std::size_t least_loan_bytes = 2048;

}  // namespace

bool ShmLink::place(const Outgoing& message, Slot& slot) {
  const std::size_t length = message.envelope.length;
  if (length <= slot.bytes.size()) {
    if (length > 0) {
      std::memcpy(slot.bytes.data(), message.payload, length);
    }
    slot.where = Slot::in_slot;
    return true;
  }
  if (message.may_lend && length >= least_loan_bytes && !regions_.empty()) {
    const Regions::Loan loan = regions_.arrange(ends_.peer, message.payload, length);
    if (loan.state == Regions::Loan::State::being_arranged) {
      return false;
    }
    if (loan.state == Regions::Loan::State::ready) {
      slot.where = loan.region;
      slot.offset = loan.offset;
      last_loan_ = sent_ + 1;
      return true;
    }
  }
  const std::optional<std::size_t> offset = ends_.arena.publish(message, ends_.outbox, sent_ + 1);
  if (offset) {
    slot.where = Slot::in_arena;
    slot.offset = *offset;
  }
  return offset.has_value();
}

bool ShmLink::send(const Outgoing& message) {
  if (sent_ - known_consumed_ == Mailbox::capacity) {
    known_consumed_ = ends_.outbox.consumed.load(std::memory_order_acquire);
    if (sent_ - known_consumed_ == Mailbox::capacity) {
      return false;
    }
  }
  Slot& slot = ends_.outbox.slots[sent_ % Mailbox::capacity];
  if (!place(message, slot)) {
    return false;
  }
  slot.envelope = message.envelope;
  slot.stamp.store(++sent_, std::memory_order_release);
  due_bells_.add(ends_.peer_bell);
  return true;
}

bool ShmLink::has_loans() {
  if (last_loan_) {
    known_consumed_ = ends_.outbox.consumed.load(std::memory_order_acquire);
    if (static_cast<std::int32_t>(known_consumed_ - *last_loan_) >= 0) {
      last_loan_.reset();
    }
  }
  return last_loan_.has_value();
}

const Envelope* ShmLink::peek() {
  const Slot& slot = next_in();
  return slot.stamp.load(std::memory_order_acquire) == received_ + 1 && !recalled_ ? &slot.envelope
                                                                                   : nullptr;
}

const std::byte* ShmLink::view() {
  const Slot& slot = next_in();
  const std::size_t length = slot.envelope.length;
  if (slot.where == Slot::in_slot && length <= slot.bytes.size()) {
    return slot.bytes.data();
  }
  if (slot.where == Slot::in_arena && slot.offset <= Segment::arena_bytes &&
      length <= Segment::arena_bytes - slot.offset) {
    return ends_.peer_arena + slot.offset;
  }
  return regions_.locate(ends_.peer, slot.where, slot.offset, length);
}

bool ShmLink::take(std::byte* destination, Stores stores) {
  copy_bytes(destination, view(), next_in().envelope.length, stores);
  return release();
}

bool ShmLink::release() {
  const std::uint32_t where = next_in().where;
  if (where != Slot::in_slot && where != Slot::in_arena) {
    std::atomic_thread_fence(std::memory_order_acquire);  // The payload was read before the flag.
    if (ends_.peer_recalled_loans.load(std::memory_order_relaxed)) {
      recalled_ = true;
      return false;
    }
  }
  ends_.inbox.consumed.store(++received_, std::memory_order_release);
  due_bells_.add(ends_.peer_bell);
  return true;
}

}  // namespace hocket::detail
