#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "errors.hpp"
#include "group.hpp"
#include "tensors.hpp"
#include "work.hpp"

namespace hocket::pytorch {

/// One torch process group over one communicator. Every call starts its requests and returns.
///
/// Where newer versions of torch have a second name for a method, they forward it to the one here.
class Backend final : public c10d::Backend {
 public:
  using Pointer = c10::intrusive_ptr<c10d::Backend>;
  using Started = c10::intrusive_ptr<c10d::Work>;
  using Tensors = std::vector<at::Tensor>;
  using TensorLists = std::vector<Tensors>;
  using Splits = std::vector<std::int64_t>;

  static c10::intrusive_ptr<Backend> connect(const TorchStore& store, int rank, int size,
                                             Milliseconds timeout);
  Backend(Communicator communicator, TorchStore store, Milliseconds timeout);
  ~Backend() override;

  // Groups: backend.cpp.

  /// A group of `ranks`, made by them alone, over this group's connections.
  c10::intrusive_ptr<Backend> subgroup(const TorchStore& store, const std::vector<int>& ranks,
                                       Milliseconds timeout);
  Pointer split(const TorchStore& store, const std::vector<int>& ranks,
                const c10::intrusive_ptr<Options>& options) override;
  Pointer shrink(const std::vector<std::int64_t>& excluded, int flags,
                 const c10::intrusive_ptr<Options>& options) override;
  void setTimeout(Milliseconds timeout) override;
  void abort() override;
  void shutdown() override;

  [[nodiscard]] const std::string getBackendName() const override { return "hocket"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  [[nodiscard]] bool supportsSplitting() const override { return true; }
  [[nodiscard]] bool supportsShrinking() const override { return true; }
  [[nodiscard]] bool supportsCoalescing() const override { return true; }
  void setSequenceNumberForGroup() override {}  // Every rank counts from zero.
  std::uint64_t getSequenceNumberForGroup() override { return collectives_; }

  // Collectives: collectives.cpp.

  Started broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Started allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Started allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Started allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override;
  Started reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Started allgather(TensorLists& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override;
  Started _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override;
  Started allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override;
  Started allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override;
  Started gather(TensorLists& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override;
  // NOLINTNEXTLINE(modernize-use-override): older versions of torch have nothing to override.
  Started gather_into_tensor(at::Tensor& output, at::Tensor& input,
                             const c10d::GatherOptions& options);
  Started scatter(Tensors& outputs, TensorLists& inputs,
                  const c10d::ScatterOptions& options) override;
  Started reduce_scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ReduceScatterOptions& options) override;
  Started _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override;
  Started reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override;
  Started alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits,
                        Splits& input_splits, const c10d::AllToAllOptions& options) override;
  Started alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override;
  Started barrier(const c10d::BarrierOptions& options) override;

  // Messages and coalescing: messages.cpp.

  Started send(Tensors& tensors, int to, int tag) override;
  Started recv(Tensors& tensors, int from, int tag) override;
  Started recvAnysource(Tensors& tensors, int tag) override;
  void startCoalescing() override;
  Started endCoalescing() override;

 private:
  struct Transfer {
    Tensor data;
    bool is_send;
    int peer;
    int tag;
  };

  /// The calls of one thread between `startCoalescing` and `endCoalescing`. They share one work.
  struct Block {
    c10::intrusive_ptr<Work> work;
    std::vector<Transfer> transfers;
    at::Device device = at::kCPU;
  };

  Communicator& communicator() { return group_->communicator(); }
  c10::intrusive_ptr<Work> make_work(const Call& call);
  Block* open_block();
  Started transfer(const Call& call, int peer, int tag);

  /// Has `start` add the requests of `call` to a work.
  template <class Start>
  Started issue(const Call& call, const Start& start) {
    if (!c10d::isP2POp(call.type)) {
      ++collectives_;
    }
    const Block* block = open_block();
    c10::intrusive_ptr<Work> work = block != nullptr ? block->work : make_work(call);
    with_torch_errors([&] {
      const OnTorchStream ordered(call.device());
      start(*work);
    });
    work->include(call);
    if (block == nullptr) {
      work->seal();
    }
    return work;
  }

  std::shared_ptr<Group> group_;
  TorchStore store_;
  std::atomic<Milliseconds> timeout_;
  std::atomic<std::uint64_t> collectives_{0};
  std::mutex blocks_mutex_;
  std::map<std::thread::id, Block> blocks_;
};

/// The one item of an argument that torch passes as a list for historical reasons.
template <class Item>
const Item& only(const std::vector<Item>& items) {
  if (items.size() != 1) {
    refuse("the call has ", items.size(), " tensors or lists of tensors, expected one");
  }
  return items.front();
}

}  // namespace hocket::pytorch
