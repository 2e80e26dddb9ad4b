#include "cuda/runtime.hpp"

#include <atomic>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

std::atomic<CudaRuntime*> replacement_runtime{nullptr};

// Never destroyed, because a static tensor may free its memory at any point of the exit.
const SystemRuntime& system_runtime() {
  static const auto* const started = new SystemRuntime(start_system_runtime());
  return *started;
}

}  // namespace

CudaRuntime* find_cuda_runtime() {
  CudaRuntime* replacement = replacement_runtime.load();
  return replacement != nullptr ? replacement : system_runtime().runtime;
}

CudaRuntime& cuda_runtime() {
  CudaRuntime* runtime = find_cuda_runtime();
  if (runtime == nullptr) {
    fail(ErrorCode::unsupported, "CUDA was asked for, but {}", system_runtime().why_missing);
  }
  return *runtime;
}

void replace_cuda_runtime(CudaRuntime* replacement) noexcept { replacement_runtime = replacement; }

}  // namespace hocket::detail
