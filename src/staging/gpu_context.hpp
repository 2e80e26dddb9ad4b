#pragma once

#include <list>
#include <memory>
#include <span>
#include <utility>

#include "cuda/runtime.hpp"
#include "engine/data_channel.hpp"
#include "failure/monitor.hpp"
#include "nccl/nccl.hpp"
#include "staging/gpu_work.hpp"
#include "staging/janitor.hpp"
#include "staging/pinned.hpp"

namespace hocket::detail {

enum class NcclUse { never, if_it_suits, always };

/// What a rank tells others so that they can decide on NCCL.
struct GpuCard {
  GpuUuid gpu{};
  bool has_nccl = false;
};

/// A NCCL communicator with a stream to itself.
struct NcclLane {
  cuda::Stream stream;
  std::unique_ptr<Clique> clique;
};

/// What a group's collectives and messages on one GPU have in common.
class GpuContext {
 public:
  GpuContext(Device gpu, DataChannel& host_channel, Monitor& group_monitor, NcclUse use);

  /// Makes the GPU current on our own threads, where CUDA would otherwise make a context on GPU 0.
  void select() const;

  /// Whether ranks with these cards use NCCL with each other.
  [[nodiscard]] bool suits_nccl(std::span<const GpuCard> cards) const;
  NcclLane& join(const CliqueId& id, int rank, int size);

  void begin(const std::shared_ptr<GpuWork>& work, std::size_t parts);
  void end(GpuWork& work);

  /// The GPU rings no bell, so whoever waits for it to finish something short says so each time.
  void expect_news() { expects_news_ = true; }
  /// The same for work of any length, which is worth a core only if the program waits for it.
  void expect_news_for_caller();
  bool take_expectation() { return std::exchange(expects_news_, false); }

  /// Stops the GPU's work and ends every operation. Bounded, as is `close`.
  void cancel();
  void close();

  const Device device;
  DataChannel& host;
  Monitor& monitor;
  const Members& members;
  const NcclUse nccl_use;
  const Nccl* const nccl;  ///< Null if this rank cannot use it.
  const GpuCard card;
  /// Copies go on these only once they can run, so both always drain soon.
  const cuda::Stream to_host;
  const cuda::Stream to_gpu;
  PinnedPool pinned;
  const std::shared_ptr<Janitor> janitor;

 private:
  void end_lanes(void (Clique::*last_call)(), TimePoint deadline);

  std::list<NcclLane> lanes_;
  std::list<std::shared_ptr<GpuWork>> pending_;
  bool expects_news_ = false;
};

}  // namespace hocket::detail
