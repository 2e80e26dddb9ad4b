#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/bell.hpp"
#include "call/link.hpp"
#include "mesh/messages.hpp"
#include "shm/shared_memory.hpp"

namespace hocket::detail {

/// Processors fetch cache lines in pairs, so this keeps two writers apart.
inline constexpr std::size_t line_pair_bytes = 128;

/// One message. The stamp, the envelope and a tiny payload arrive in one cache line.
struct alignas(line_pair_bytes) Slot {
  static constexpr std::uint32_t in_slot = UINT32_MAX;
  static constexpr std::uint32_t in_arena = 0;

  std::atomic<std::uint32_t> stamp;  ///< The message's number, from 1. Written last.
  std::uint32_t where;               ///< `in_slot`, `in_arena` or a region of `shared_empty`.
  Envelope envelope;
  union {
    std::uint64_t offset;
    std::array<std::byte, 88> bytes;
  };
};
static_assert(sizeof(Slot) == line_pair_bytes);

/// The messages of one kind from a segment's owner to one reader.
struct Mailbox {
  static constexpr std::uint32_t capacity = 32;

  std::array<Slot, capacity> slots;
  alignas(line_pair_bytes) std::atomic<std::uint32_t> consumed;  ///< The one thing readers write.
};

/// The shared memory in which one rank of a group publishes. Payloads lie in arenas that all its
/// readers share, and only the mailboxes that are used are ever touched, so the memory of a host
/// grows with its ranks and not with their pairs.
class Segment {
 public:
  static constexpr std::size_t arena_bytes = std::size_t{1} << 20U;

  static std::size_t bytes_for(int local_ranks) {
    return sizeof(Head) + (2 * sizeof(Mailbox) * local_ranks);
  }

  explicit Segment(std::shared_ptr<SharedMemory> memory) : memory_(std::move(memory)) {}

  [[nodiscard]] const SharedMemory& memory() const { return *memory_; }
  [[nodiscard]] Bell& bell() const { return head().bell; }
  /// Set once the owner may reuse memory that it has lent.
  [[nodiscard]] std::atomic<bool>& loans_recalled() const { return head().loans_recalled; }
  [[nodiscard]] std::byte* arena(Traffic traffic) const {
    return head().arenas[static_cast<std::size_t>(traffic)].data();
  }
  [[nodiscard]] Mailbox& mailbox(Traffic traffic, int local_reader) const {
    return reinterpret_cast<Mailbox*>(&head() + 1)[(2 * local_reader) + static_cast<int>(traffic)];
  }

 private:
  struct Head {
    Bell bell;
    std::atomic<bool> loans_recalled;
    alignas(4096) std::array<std::array<std::byte, arena_bytes>, 2> arenas;
  };

  [[nodiscard]] Head& head() const { return *reinterpret_cast<Head*>(memory_->data()); }

  std::shared_ptr<SharedMemory> memory_;
};

}  // namespace hocket::detail
