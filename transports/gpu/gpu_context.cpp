#include "gpu/gpu_context.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/errors.hpp"
#include "base/exit.hpp"
#include "base/thread.hpp"
#include "tensor/gpu.hpp"

namespace hocket::detail {

namespace {

constexpr Duration longest_teardown = std::chrono::seconds(5);
/// Enough for ranks to compare their calls, or to hold the roll call of a timeout.
constexpr Duration wait_for_cause_of_halt = std::chrono::seconds(3);

/// Stands in for NCCL in a group of one, where every collective is a copy at most.
class Alone final : public Clique {
 public:
  explicit Alone(const cuda::Stream& stream) : stream_(handle_of(stream)) {}

  [[nodiscard]] bool can_carry(const Signature& call) const override { return !is_scan(call.verb); }
  bool is_ready() override { return true; }
  bool has_reached(const cuda::Event& event) override { return event.is_completed(); }
  void launch(const Call& call) override {
    const std::size_t bytes = call.output.count(0) * element_size(call.signature.dtype);
    if (bytes > 0 && call.output.data(0, 0) != call.input.data(0, 0)) {
      cuda_runtime().copy_async(call.output.data(0, 0), call.input.data(0, 0), bytes, stream_);
    }
  }
  void launch(const Transfer& /*transfer*/) override {}  // Messages to oneself are staged.
  void abort() noexcept override {}
  void close() noexcept override {}

 private:
  StreamHandle stream_;
};

}  // namespace

GpuContext::GpuContext(Device gpu, Carriers host_carriers, Monitor& group_monitor, NcclUse use)
    : device(gpu),
      host(host_carriers),
      monitor(group_monitor),
      members(group_monitor.bulletin().members),
      nccl_use(members.size() > 1 && use != NcclUse::withheld ? use : NcclUse::never),
      card{cuda_runtime().uuid(gpu.index()), nccl_use != NcclUse::never && why_no_nccl().empty()},
      to_host(gpu),
      to_gpu(gpu),
      queue(gpu),
      janitor(std::make_shared<Janitor>(gpu.index())) {
  if (members.size() == 1) {
    queue.clique = std::make_shared<Alone>(queue.stream);
  }
  static std::once_flag has_explained;
  if (use == NcclUse::withheld) {
    std::call_once(has_explained, warn,
                   "CUDA tensors go through host memory, because NCCL cannot encrypt what it sends "
                   "between hosts; on a network that you trust, set HOCKET_ENCRYPT=0 to use it");
  }
  static std::once_flag has_started;
  std::call_once(has_started, renew_exit_handler);
}

// If NCCL was asked for by name, it decides itself whether ranks may share a GPU.
bool GpuContext::suits_nccl(std::span<const GpuCard> cards) const {
  std::set<GpuUuid> gpus;
  for (const GpuCard& each : cards) {
    if (!gpus.insert(each.gpu).second && nccl_use != NcclUse::always) {
      return false;
    }
  }
  static std::once_flag has_warned;
  if (!card.has_nccl && nccl_use != NcclUse::never) {
    std::call_once(has_warned, warn,
                   "CUDA tensors go through host memory, for want of NCCL: " + why_no_nccl());
  }
  return std::ranges::all_of(cards, &GpuCard::has_nccl);
}

std::shared_ptr<Clique> GpuContext::join(const CliqueId& id, int rank, int size) {
  if (!watchdog_) {
    queue.seals = std::make_shared<Seals>(device);
    watchdog_.emplace(queue, monitor);
  }
  std::shared_ptr<Clique> clique = join_clique(id, rank, size, queue.stream);
  watchdog_->watch(clique);
  return clique;
}

bool GpuContext::is_halted() {
  if (!watchdog_) {
    return false;
  }
  watchdog_->reassure();
  if (!watchdog_->has_struck() && !queue.seals->has_trapped()) {
    return false;
  }
  halted_at_ = halted_at_.value_or(Clock::now());
  if (Clock::now() - *halted_at_ < wait_for_cause_of_halt) {
    return true;
  }
  if (watchdog_->has_struck()) {
    fail(ErrorCode::timeout,
         "CUDA was stuck behind NCCL's unfinished work on {}, so that was aborted",
         to_string(device));
  }
  fail(ErrorCode::system,
       "{} was stopped before a stream could use a broken result: a rank has aborted, or the "
       "ranks' calls or sizes differ",
       to_string(device));
}

void GpuContext::begin(const std::shared_ptr<GpuWork>& work, std::size_t parts) {
  work->begin(*this, parts);
  pending_.push_back(work);
}

void GpuContext::end(GpuWork& work) {
  work.end();
  pending_.erase(std::find_if(pending_.begin(), pending_.end(),
                              [&](const auto& each) { return each.get() == &work; }));
}

void GpuContext::expect_news_for_caller() { expects_news_ = expects_news_ || !on_helper_thread(); }

void GpuContext::cancel() {
  give_up_at_ = Clock::now() + longest_teardown;
  if (std::ranges::any_of(pending_, &GpuWork::is_relied_on)) {
    warn(
        fmt::format("group \"{}\" failed while streams were waiting for it; rather than run on "
                    "incomplete data, they stop {} for this process",
                    members.name(), to_string(device)));
  }
  if (watchdog_) {
    watchdog_->end(pending_.empty() && !monitor.has_cause());
  }
}

// An abort ends the kernels long before it returns, but a launch under way may yet add one.
bool GpuContext::is_quiet() const {
  try {
    const bool may_launch = queue.is_launching() && watchdog_ && !watchdog_->is_idle();
    return !may_launch && to_host.is_completed() && to_gpu.is_completed() &&
           queue.stream.is_completed();
  } catch (const Error&) {
    return true;  // A broken GPU runs nothing more.
  }
}

Teardown GpuContext::tear_down() noexcept {
  const bool is_late = Clock::now() >= give_up_at_;
  const bool is_busy = !pending_.empty() && !is_quiet();
  if (is_busy && !is_late) {
    return Teardown::uses_buffers;
  }
  if (is_busy) {
    warn(
        fmt::format("{} is still busy after group \"{}\" failed; synchronise it before reusing "
                    "the tensors of the calls that were pending",
                    to_string(device), members.name()));
    for (const cuda::Stream& stream : {to_host, to_gpu, queue.stream}) {
      janitor->add([stream] { stream.synchronize(); });
    }
  }
  for (const auto& work : std::exchange(pending_, {})) {
    work->end(is_busy);
  }
  if (!pinned.is_empty()) {
    janitor->add([last_use = std::make_shared<PinnedPool>(std::exchange(pinned, {}))] {});
  }
  if (queue.seals) {
    janitor->add([last_use = std::exchange(queue.seals, nullptr)] {});
  }
  const bool is_idle = janitor->is_idle() && (!watchdog_ || watchdog_->is_idle());
  return is_idle || is_late ? Teardown::done : Teardown::busy;
}

}  // namespace hocket::detail
