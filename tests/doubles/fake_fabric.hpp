#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/descriptor.hpp"
#include "cuda/runtime.hpp"

namespace hocket::test {

/// What joins the ranks of one FakeNccl communicator: shared memory with a queue of bytes for each
/// ordered pair. Nothing in it blocks, and nothing marks where one message ends.
class FakeFabric {
 public:
  struct Address {
    int pid;
    int file;
  };

  /// Makes the memory. Others can join only while this process holds the result.
  static detail::Descriptor create();

  FakeFabric(Address address, int rank, int size, const detail::GpuUuid& gpu);
  FakeFabric(const FakeFabric&) = delete;
  FakeFabric& operator=(const FakeFabric&) = delete;
  ~FakeFabric();

  /// False if the process that made the memory had gone. Nothing else may be called then.
  [[nodiscard]] bool is_open() const { return memory_ != nullptr; }
  [[nodiscard]] bool has_everyone() const;
  /// For a rank that leaves before it has seen that. The others then wait for it for ever.
  void take_back_joining();
  [[nodiscard]] bool shares_a_gpu() const;
  void leave();
  /// True after an abort or a close, but not after a death, which NVLink does not notice either.
  [[nodiscard]] bool has_left(int peer) const;

  /// Lets the others' kernels run to their end over data that this rank never wrote.
  void skip_the_rest();
  [[nodiscard]] bool is_skipping(int peer) const;

  /// This rank's end of a connection, which NCCL makes only when a call first needs it. `kind`
  /// tells the connections of one direction apart, and is below 32.
  void connect(int from, int to, int kind);
  [[nodiscard]] bool is_connected(int from, int to, int kind) const;

  // Both return how many bytes they moved.
  std::size_t write(int to, std::span<const std::byte> bytes);
  std::size_t read(int from, std::span<std::byte> bytes);
  /// Whether `to` has read everything that was written to it.
  [[nodiscard]] bool is_drained(int to) const;

 private:
  struct Memory;

  Memory* memory_ = nullptr;
  int rank_;
  int size_;
};

}  // namespace hocket::test
