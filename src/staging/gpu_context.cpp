#include "staging/gpu_context.hpp"

#include <algorithm>
#include <set>

#include "base/errors.hpp"
#include "base/thread.hpp"

namespace hocket::detail {

namespace {

constexpr Duration longest_teardown = std::chrono::seconds(5);

bool drain_by(const std::vector<cuda::Stream>& streams, TimePoint deadline) {
  for (const cuda::Stream& stream : streams) {
    try {
      while (!stream.is_completed()) {
        if (Clock::now() >= deadline) {
          return false;
        }
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken GPU runs nothing more.
    }
  }
  return true;
}

}  // namespace

GpuContext::GpuContext(Device gpu, DataChannel& host_channel, Monitor& group_monitor, NcclUse use)
    : device(gpu),
      host(host_channel),
      monitor(group_monitor),
      members(group_monitor.bulletin().members),
      nccl_use(members.size() > 1 ? use : NcclUse::never),
      nccl(nccl_use != NcclUse::never ? find_nccl().library : nullptr),
      card{cuda_runtime().uuid(gpu.index()), nccl != nullptr},
      to_host(gpu),
      to_gpu(gpu),
      janitor(std::make_shared<Janitor>(gpu.index())) {}

void GpuContext::select() const {
  if (on_helper_thread() && cuda::current_device() != device) {
    cuda::set_device(device);
  }
}

// If NCCL was asked for by name, it decides itself whether ranks may share a GPU.
bool GpuContext::suits_nccl(std::span<const GpuCard> cards) const {
  std::set<GpuUuid> gpus;
  return std::all_of(cards.begin(), cards.end(), [&](const GpuCard& each) {
    return each.has_nccl && (gpus.insert(each.gpu).second || nccl_use == NcclUse::always);
  });
}

NcclLane& GpuContext::join(const CliqueId& id, int rank, int size) {
  const cuda::Stream stream(device);
  return lanes_.emplace_back(NcclLane{stream, nccl->join(id, rank, size, stream)});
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

// All at once, because ending one communicator may wait for the kernels of another.
void GpuContext::end_lanes(void (Clique::*last_call)(), TimePoint deadline) {
  std::list<Janitor> crew;
  for (NcclLane& lane : std::exchange(lanes_, {})) {
    const std::shared_ptr<Clique> clique = std::move(lane.clique);
    const auto chore = [clique, last_call] { ((*clique).*last_call)(); };
    try {
      crew.emplace_back(device.index()).add(chore);
    } catch (const Error&) {
      janitor->add(chore);
    }
  }
  for (Janitor& each : crew) {
    each.finish(deadline);
  }
}

void GpuContext::cancel() {
  if (pending_.empty() && !monitor.has_cause()) {
    return;
  }
  std::vector streams{to_host, to_gpu};
  for (const NcclLane& lane : lanes_) {
    streams.push_back(lane.stream);
  }
  const TimePoint deadline = Clock::now() + longest_teardown;
  end_lanes(&Clique::abort, deadline);
  const bool is_quiet = drain_by(streams, deadline);
  if (!is_quiet) {
    warn(
        fmt::format("{} is still busy after group \"{}\" failed; synchronise it before reusing "
                    "the tensors of the calls that were pending",
                    to_string(device), members.name()));
    janitor->add([streams] {
      for (const cuda::Stream& stream : streams) {
        stream.synchronize();
      }
    });
  }
  for (const auto& work : std::exchange(pending_, {})) {
    work->end(!is_quiet);
  }
}

void GpuContext::close() {
  const TimePoint deadline = Clock::now() + longest_teardown;
  end_lanes(&Clique::close, deadline);
  janitor->add([last_use = std::make_shared<PinnedPool>(std::move(pinned))] {});
  janitor->finish(deadline);
}

}  // namespace hocket::detail
