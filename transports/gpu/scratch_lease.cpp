#include "gpu/scratch_lease.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "cuda/runtime.hpp"

namespace hocket::detail {

namespace {

/// Nobody else can use what we keep, so it is little beside a GPU's memory.
constexpr std::size_t most_scratch_kept = std::size_t{256} << 20U;

void count_scratch_leases(int gpu, int change) {
  static std::mutex mutex;
  static auto* const counts = new std::map<int, int>;  // Groups close during the exit.
  const std::scoped_lock lock(mutex);
  const int before = std::exchange((*counts)[gpu], (*counts)[gpu] + change);
  if (before == 0 || before + change == 0) {
    cuda_runtime().keep_freed_async(gpu, before == 0 ? most_scratch_kept : 0);
  }
}

}  // namespace

ScratchLease::ScratchLease(Device gpu) : gpu_(gpu.index()) { count_scratch_leases(gpu_, 1); }
ScratchLease::~ScratchLease() { count_scratch_leases(gpu_, -1); }

}  // namespace hocket::detail
