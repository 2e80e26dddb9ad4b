#include "native/shm/shm_link.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

/// Below this, copying is quicker than waiting for the loan to come back.
constexpr std::size_t least_loan_bytes = 2048;
constexpr std::size_t bytes_claimed_at_once = 2048;

}  // namespace

[[gnu::noinline]] bool ShmLink::place(const Outgoing& message, Slot& slot) {
  const std::size_t length = message.envelope.length;
  if (message.is_swapped && length <= sizeof(Tray)) {
    if (trays_filled_ == trays_emptied_ + std::tuple_size_v<Trays>) {
      return false;
    }
    fill_tray_(tray(0, trays_filled_++), message.payload, length);
    slot.where = Slot::in_tray;
    return true;
  }
  if (!deposited_.empty() && deposited_.front() == message.payload) {
    deposited_.pop_front();
    slot.where = Slot::deposited;
    return true;
  }
  if (message.may_lend && length >= least_loan_bytes && !regions_.empty()) {
    const Regions::Loan loan = regions_.arrange(ends_.peer, message.payload, length);
    if (loan.state == Regions::Loan::State::being_arranged) {
      return false;
    }
    if (loan.state == Regions::Loan::State::ready) {
      slot.where = loan.region;
      slot.elsewhere = {loan.offset, message.takes_deposit};
      last_loan_ = sent_ + 1;
      return true;
    }
  }
  const std::optional<std::size_t> offset = ends_.arena.publish(message, ends_.outbox, sent_ + 1);
  if (offset) {
    slot.where = Slot::in_arena;
    slot.elsewhere.offset = *offset;
  } else if (length <= assured_length()) {
    copy_bytes(ends_.outbox.spare.data(), message.payload, length);
    slot.where = Slot::in_spare;
  } else {
    return false;
  }
  return true;
}

std::size_t ShmLink::assured_length() {
  known_consumed_ = ends_.outbox.consumed.load(std::memory_order_acquire);
  return known_consumed_ == sent_ ? ends_.outbox.spare.size() : 0;
}

bool ShmLink::has_loans() {
  if (last_loan_) {
    known_consumed_ = ends_.outbox.consumed.load(std::memory_order_acquire);
    if (known_consumed_ >= *last_loan_) {
      last_loan_.reset();
    } else {
      await_reader();
    }
  }
  return last_loan_.has_value();
}

void ShmLink::recall_deposits() {
  const std::uint64_t unread = std::min<std::uint64_t>(
      sent_ - ends_.outbox.consumed.load(std::memory_order_acquire), Mailbox::capacity);
  for (std::uint64_t number = sent_ - unread; number < sent_; ++number) {
    if (const Slot& slot = ends_.outbox.slots[number % Mailbox::capacity];
        slot.is_loan() && slot.elsewhere.takes_deposit) {
      regions_.take_back(slot.where, slot.elsewhere.offset, slot.head.length);
    }
  }
}

const std::byte* ShmLink::locate(const Slot& slot) {
  const std::size_t length = slot.head.length;
  if (slot.where == Slot::in_tray && length <= sizeof(Tray)) {
    // A sweep claims the lines ahead of it, which leaves the first ones.
    for (std::size_t line = 0; line < std::min(length, bytes_claimed_at_once); line += 64) {
      prepare_to_write(tray(1, trays_emptied_) + line);
    }
    return tray(1, trays_emptied_);
  }
  if (slot.where == Slot::in_arena && slot.elsewhere.offset <= Segment::arena_bytes &&
      length <= Segment::arena_bytes - slot.elsewhere.offset) {
    return ends_.peer_arena + slot.elsewhere.offset;
  }
  if (slot.where == Slot::in_spare && length <= ends_.inbox.spare.size()) {
    return ends_.inbox.spare.data();
  }
  return regions_.locate(ends_.peer, slot.where, slot.elsewhere.offset, length);
}

[[gnu::flatten]] bool ShmLink::take(std::byte* destination, Stores stores) {
  if (next_in().where != Slot::deposited) {
    AdaptiveCopy& to_cache = rewrites_payload() ? empty_tray_ : fill_output_;
    AdaptiveCopy& copy = stores == Stores::streaming ? fill_large_output_ : to_cache;
    copy(destination, view(), next_in().head.length);
  }
  return release();
}

void ShmLink::deposit(const std::byte* result) {
  const Slot& slot = next_in();
  if (slot.is_loan() && slot.elsewhere.takes_deposit &&
      !ends_.theirs.loans_recalled().load(std::memory_order_relaxed)) {
    const std::size_t length = slot.head.length;
    fill_deposit_(regions_.locate(ends_.peer, slot.where, slot.elsewhere.offset, length), result,
                  length);
    deposited_.push_back(result);
  }
}

}  // namespace hocket::detail
