#include "native/shm/arena.hpp"

#include <algorithm>

namespace hocket::detail {

std::optional<std::size_t> Arena::find_room(std::size_t bytes) {
  // Lines that a reader still has in its cache are slow to write, and so is looking at the readers'
  // counters. So payloads are laid end to end, and room is reused only when the arena is through.
  const std::size_t top = leases_.empty() ? 0 : leases_.back().end;
  if (top + bytes <= Segment::arena_bytes) {
    return top;
  }
  std::erase_if(leases_, [](const Lease& lease) {
    return lease.mailbox->consumed.load(std::memory_order_acquire) >= lease.number;
  });
  std::size_t candidate = 0;
  for (const Lease& lease : leases_) {
    if (lease.begin >= candidate + bytes) {
      break;
    }
    candidate = lease.end;
  }
  return candidate + bytes <= Segment::arena_bytes ? std::optional(candidate) : std::nullopt;
}

std::optional<std::size_t> Arena::publish(const Outgoing& message, const Mailbox& mailbox,
                                          std::uint64_t number) {
  const std::size_t length = message.envelope.length;
  const std::size_t bytes = (length + line_pair_bytes - 1) / line_pair_bytes * line_pair_bytes;
  if (message.publication == 0 || message.publication != last_publication_) {
    const std::optional<std::size_t> offset = find_room(bytes);
    if (!offset) {
      return std::nullopt;
    }
    copy_(memory_ + *offset, message.payload, length);
    last_publication_ = message.publication;
    last_offset_ = *offset;
  }
  auto position = leases_.end();
  while (position != leases_.begin() && (position - 1)->begin > last_offset_) {
    --position;
  }
  leases_.insert(position, {last_offset_, last_offset_ + bytes, &mailbox, number});
  return last_offset_;
}

}  // namespace hocket::detail
