#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace hocket::test {

/// For each stream, by number, how many of its operations are known to have finished.
using StreamClock = std::map<int, std::uint64_t>;

struct MemoryUse {
  const void* address;
  std::size_t bytes;
  bool writes;
};

/// The device and pinned memory of FakeCuda. A device address faults when the host touches it: its
/// bytes are kept elsewhere. New memory is filled with 0xCD. Thread-safe.
class FakeMemory {
 public:
  static constexpr int pinned = -1;  ///< In place of a device.

  /// Throws `system` beyond 8 GiB at once.
  void* allocate(int device, std::size_t bytes);
  /// Whether `address` was the start of a block on `device`.
  bool free(int device, void* address);
  [[nodiscard]] std::size_t block_count() const;

  /// The device, or `pinned`; nothing for other memory.
  [[nodiscard]] std::optional<int> home_of(const void* address) const;
  /// Where the bytes of a range really are. Throws `system` if it runs off its block, or if it is
  /// in device memory that has been freed.
  [[nodiscard]] std::byte* host_view(const void* address, std::size_t bytes) const;

  /// Notes a use by the newest operation of `stream`. True if it conflicts with a recent one that
  /// `clock` does not put before it.
  bool races(MemoryUse use, int stream, const StreamClock& clock);

  FakeMemory() = default;
  FakeMemory(const FakeMemory&) = delete;
  FakeMemory& operator=(const FakeMemory&) = delete;
  ~FakeMemory();

 private:
  struct PastUse {
    MemoryUse use;
    int stream;
    std::uint64_t operation;
  };

  struct Block {
    int device;
    std::size_t size;
    std::vector<std::byte> contents;  ///< Of device memory; empty once freed.
    std::deque<PastUse> recent_uses;
  };

  using Blocks = std::map<std::uintptr_t, Block>;
  [[nodiscard]] Blocks::iterator find(const void* address) const;

  mutable std::mutex mutex_;
  mutable Blocks blocks_;
  std::size_t live_blocks_ = 0;
};

}  // namespace hocket::test
