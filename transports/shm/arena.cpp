#include "shm/arena.hpp"

#include <algorithm>

namespace hocket::detail {

std::optional<std::size_t> Arena::find_room(std::size_t bytes) {
  // Looking at the readers' counters costs a cache miss each, and going further into the arena
  // costs cache too. So small payloads are laid end to end for a while, and large ones reuse room.
  constexpr std::size_t carefree_bytes = std::size_t{16} << 10U;
  const std::size_t top = leases_.empty() ? 0 : leases_.back().end;
  if (top + bytes <= carefree_bytes) {
    return top;
  }
  std::erase_if(leases_, [](const Lease& lease) {
    const std::uint32_t consumed = lease.mailbox->consumed.load(std::memory_order_acquire);
    return static_cast<std::int32_t>(consumed - lease.number) >= 0;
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
                                          std::uint32_t number) {
  const std::size_t length = message.envelope.length;
  const std::size_t bytes = (length + line_pair_bytes - 1) / line_pair_bytes * line_pair_bytes;
  if (message.publication == 0 || message.publication != last_publication_) {
    const std::optional<std::size_t> offset = find_room(bytes);
    if (!offset) {
      return std::nullopt;
    }
    copy_bytes(memory_ + *offset, message.payload, length);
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
