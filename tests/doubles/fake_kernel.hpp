#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "doubles/fake_cuda.hpp"
#include "doubles/fake_fabric.hpp"
#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

namespace hocket::test {

/// What a communicator of FakeNccl shares with its kernels, which may outlive it.
struct FakeLink {
  FakeFabric fabric;
  int rank;
  int size;
  std::atomic<bool> is_aborted{false};
  std::atomic<bool> has_lost_a_peer{false};
  std::atomic<int> running_kernels{0};
};

/// One group of NCCL calls, as it runs on a stream. Its sends and receives go on side by side, and
/// a send ends only when its receiver has taken it.
class FakeKernel {
 public:
  FakeKernel(FakeCuda& cuda, std::shared_ptr<FakeLink> link)
      : cuda_(cuda), link_(std::move(link)) {}

  void send(const void* data, std::size_t bytes, int to);
  void receive(void* data, std::size_t bytes, int from);
  /// Receives a part from every rank, and reduces them in an order that is not the library's.
  void receive_reduced(void* data, std::size_t count, DType dtype, ReduceOp op);

  [[nodiscard]] const std::vector<MemoryUse>& uses() const { return uses_; }
  /// Makes this rank's ends of the connections that it uses, and says whether the peers have too.
  bool connect(int kind);
  /// Whether it has ended. It waits for ever for a peer that has gone. An abort, here or in a
  /// peer's kernel, ends it at once and without an error.
  bool step();

 private:
  using Bytes = std::vector<std::byte>;
  struct Outgoing {
    const void* data;
    std::size_t bytes;
  };
  struct Incoming {
    std::shared_ptr<Bytes> into;
    std::size_t done = 0;
  };

  std::shared_ptr<Bytes> expect(std::size_t bytes, int from);
  bool move_bytes();

  FakeCuda& cuda_;
  std::shared_ptr<FakeLink> link_;
  std::map<int, std::deque<Outgoing>> outgoing_;
  std::map<int, std::deque<Incoming>> incoming_;
  std::vector<std::function<void()>> stores_;  ///< Last, so that calls may work in place.
  std::vector<MemoryUse> uses_;
};

}  // namespace hocket::test
