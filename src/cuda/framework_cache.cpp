#include "cuda/framework_cache.hpp"

#include <atomic>

namespace hocket::detail {

namespace {

std::atomic<void (*)()> gpu_cache_releaser{nullptr};

}  // namespace

void set_gpu_cache_releaser(void (*release)()) noexcept { gpu_cache_releaser = release; }

void release_gpu_cache() {
  if (auto* const release = gpu_cache_releaser.load()) {
    release();
  }
}

}  // namespace hocket::detail
