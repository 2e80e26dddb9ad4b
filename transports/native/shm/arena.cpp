#include "native/shm/arena.hpp"

#include <algorithm>
#include <utility>

namespace hocket::detail {

namespace {

constexpr std::size_t shortest_stretch = std::size_t{16} << 10U;
constexpr std::size_t payloads_per_stretch = 4;

}  // namespace

std::optional<std::size_t> Arena::find_room(std::size_t bytes) {
  // Looking at the readers' counters is slow, so payloads are laid end to end for a stretch.
  if (next_ + bytes > stretch_end_) {
    std::erase_if(leases_, [](const Lease& lease) {
      return lease.mailbox->consumed.load(std::memory_order_acquire) >= lease.number;
    });
    next_ = 0;
    auto beyond = leases_.begin();
    for (; beyond != leases_.end() && beyond->begin < next_ + bytes; ++beyond) {
      next_ = beyond->end;
    }
    // A short one keeps the arena in the caches, and a long one pays for this search.
    const std::size_t stretch =
        std::max(shortest_stretch, bytes * std::max(payloads_per_stretch, leases_.size()));
    stretch_end_ =
        std::min(next_ + stretch, beyond != leases_.end() ? beyond->begin : Segment::arena_bytes);
    if (next_ + bytes > stretch_end_) {
      stretch_end_ = 0;
      return std::nullopt;
    }
  }
  return std::exchange(next_, next_ + bytes);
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
