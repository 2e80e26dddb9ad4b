#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "base/futex_event.hpp"
#include "mesh/messages.hpp"
#include "native/link.hpp"
#include "native/shm/shared_memory.hpp"

namespace hocket::detail {

/// Processors fetch cache lines in pairs, so this keeps two writers apart.
inline constexpr std::size_t line_pair_bytes = 128;

/// One message. The stamp, the envelope and a tiny payload arrive in one cache line.
struct alignas(line_pair_bytes) Slot {
  static constexpr std::uint32_t in_arena = 0;
  static constexpr std::uint32_t in_slot = UINT32_MAX;
  static constexpr std::uint32_t in_tray = UINT32_MAX - 1;
  static constexpr std::uint32_t deposited = UINT32_MAX - 2;  ///< Where the reader wants it.
  static constexpr std::uint32_t in_spare = UINT32_MAX - 3;

  struct Elsewhere {
    std::uint64_t offset;
    bool takes_deposit;  ///< For a loan.
  };

  [[nodiscard]] bool is_loan() const { return where != in_arena && where < in_spare; }

  /// An envelope without what it says of structs, which lies beyond the first line and is touched
  /// only if there are any.
  struct Head {
    static constexpr std::uint8_t has_structs = 128;  ///< In `verb`, beyond every Verb.

    std::uint64_t count;
    std::int32_t root;
    std::uint8_t verb;
    DType dtype;
    ReduceOp op;
    std::uint8_t traits;
    std::uint32_t sequence;
    std::uint32_t digest;
    std::uint32_t length;
    Purpose purpose : 8;
    std::uint32_t shape : Dims::digest_bits;
  };
  static constexpr std::size_t half = offsetof(Signature, struct_bytes);
  static_assert(sizeof(Head) == 2 * half && sizeof(Envelope) == sizeof(Signature) + half);

  void set_envelope(const Envelope& envelope) {
    std::memcpy(&head, &envelope, half);
    // One by one, since they have just been stored so, and a wider load would wait for that.
    head.sequence = envelope.sequence;
    head.digest = envelope.digest;
    head.length = envelope.length;
    head.purpose = envelope.purpose;
    head.shape = envelope.shape;
    if (envelope.signature.struct_bytes != 0 || envelope.signature.layout != 0) [[unlikely]] {
      head.verb |= Head::has_structs;
      structs = {envelope.signature.struct_bytes, envelope.signature.layout};
    }
  }
  void get_envelope(Envelope& envelope) const {
    auto* const into = reinterpret_cast<std::byte*>(&envelope);
    std::memcpy(into, &head, half);
    std::memcpy(into + sizeof(Signature), reinterpret_cast<const std::byte*>(&head) + half, half);
    envelope.signature.struct_bytes = envelope.signature.layout = 0;
    if ((head.verb & Head::has_structs) != 0) [[unlikely]] {
      envelope.signature.verb = static_cast<Verb>(head.verb & ~Head::has_structs);
      envelope.signature.struct_bytes = structs[0];
      envelope.signature.layout = structs[1];
    }
  }

  std::atomic<std::uint32_t> stamp;  ///< The low bits of its number, from 1. Written last.
  std::uint32_t where;               ///< One of the above, or a region of `shared_empty`.
  Head head;
  union {
    Elsewhere elsewhere;
    std::array<std::byte, 80> bytes;
  };
  std::array<std::uint32_t, 2> structs;
};
static_assert(sizeof(Slot) == line_pair_bytes);

/// The messages of one kind from a segment's owner to one reader.
struct Mailbox {
  static constexpr std::uint32_t capacity = 32;

  std::array<Slot, capacity> slots;
  alignas(line_pair_bytes) std::atomic<std::uint64_t> consumed;  ///< The one thing readers write.
  /// For one payload at a time, while readers that do not read have filled the arena.
  alignas(line_pair_bytes) std::array<std::byte, 4096> spare;
};

/// Room for the payloads that the two ranks of a pair swap. A rank fills the tray that it has just
/// emptied, whose lines are in its own cache, so trays pass back and forth between the two.
using Tray = std::array<std::byte, std::size_t{256} << 10U>;
using Trays = std::array<Tray, 2>;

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

  [[nodiscard]] SharedMemory& memory() const { return *memory_; }
  [[nodiscard]] FutexEvent& wakeup() const { return head().wakeup; }
  /// Set once the owner may reuse memory that it has lent.
  [[nodiscard]] std::atomic<bool>& loans_recalled() const { return head().loans_recalled; }
  /// Whether the owner's present collective has had to wait for its readers. If not, their reading
  /// is no reason to wake it.
  [[nodiscard]] std::atomic<bool>& awaits_readers() const { return head().awaits_readers; }
  /// Where the owner last ran. Kept only when ranks outnumber cores.
  [[nodiscard]] std::atomic<int>& core() const { return head().core; }
  [[nodiscard]] std::byte* arena(Traffic traffic) const {
    return head().arenas[static_cast<std::size_t>(traffic)].data();
  }
  [[nodiscard]] Trays& trays() const { return head().trays; }
  [[nodiscard]] Mailbox& mailbox(Traffic traffic, int local_reader) const {
    return reinterpret_cast<Mailbox*>(&head() + 1)[(2 * local_reader) + static_cast<int>(traffic)];
  }

 private:
  struct Head {
    FutexEvent wakeup;
    std::atomic<bool> loans_recalled;
    std::atomic<bool> awaits_readers;
    std::atomic<int> core;
    /// Large arrays start near the top of a page, and copies are slow between such equal offsets.
    alignas(2048) std::array<std::array<std::byte, arena_bytes>, 2> arenas;
    Trays trays;
  };

  [[nodiscard]] Head& head() const { return *reinterpret_cast<Head*>(memory_->data()); }

  std::shared_ptr<SharedMemory> memory_;
};

}  // namespace hocket::detail
