#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "cuda/runtime.hpp"
#include "engine/data_channel.hpp"
#include "failure/monitor.hpp"
#include "gpu/gpu_queue.hpp"
#include "gpu/janitor.hpp"
#include "gpu/pinned.hpp"
#include "gpu/scratch_lease.hpp"
#include "gpu/watchdog.hpp"

namespace hocket::detail {

/// `withheld` is `never`, where the user may have expected otherwise.
enum class NcclUse { never, withheld, if_it_suits, always };

/// What a rank tells others so that they can decide on NCCL.
struct GpuCard {
  GpuUuid gpu{};
  bool has_nccl = false;
};

/// What a group's collectives and messages on one GPU have in common.
class GpuContext {
 public:
  GpuContext(Device gpu, Carriers host_carriers, Monitor& group_monitor, NcclUse use);

  /// Whether ranks with these cards use NCCL with each other.
  [[nodiscard]] bool suits_nccl(std::span<const GpuCard> cards) const;
  /// As `rank` of `size`. It ends with the group.
  std::shared_ptr<Clique> join(const CliqueId& id, int rank, int size);

  /// To be asked at each step: whether a failure has stopped the GPU's work ahead of the engine.
  /// Its cause is then probably on the way, so this throws one of its own only after a while.
  bool is_halted();

  void begin(const std::shared_ptr<GpuWork>& work, std::size_t parts);
  void end(GpuWork& work);

  /// The GPU wakes nobody, so whoever waits for it to finish something short says so each time.
  void expect_news() { expects_news_ = true; }
  /// The same for work of any length, which is worth a core only if the program waits for it.
  void expect_news_for_caller();
  bool take_expectation() { return std::exchange(expects_news_, false); }

  // As in ChannelLayer. Whatever can block happens on other threads.
  void cancel();
  Teardown tear_down() noexcept;
  [[nodiscard]] bool is_cancelled() const { return give_up_at_.has_value(); }

  const Device device;
  const Carriers host;
  Monitor& monitor;
  const Members& members;
  const NcclUse nccl_use;
  const GpuCard card;
  /// Copies go on these only once they can run, so both always drain soon.
  const cuda::Stream to_host;
  const cuda::Stream to_gpu;
  GpuQueue queue;
  PinnedPool pinned;
  const std::shared_ptr<Janitor> janitor;

 private:
  [[nodiscard]] bool is_quiet() const;

  ScratchLease scratch_lease_{device};
  std::optional<Watchdog> watchdog_;  ///< Once NCCL is in use.
  std::optional<TimePoint> halted_at_;
  std::optional<TimePoint> give_up_at_;
  std::list<std::shared_ptr<GpuWork>> pending_;
  bool expects_news_ = false;
};

}  // namespace hocket::detail
