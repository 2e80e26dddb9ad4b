#undef NDEBUG  // An assertion is the one way for a kernel to stop the GPU and say why.
#include <cassert>

#include "cuda/seal_kernel.hpp"

namespace hocket::detail {

namespace {

__global__ void run_seal_step(const SealStep step) {
  const bool is_sound = step.run();
  assert(is_sound && "hocket: a stream waited for a call that failed; its wait() tells why");
}

}  // namespace

cudaError_t launch_seal_kernel(SealStep step, cudaStream_t stream) {
  void* arguments[] = {&step};
  return cudaLaunchKernel(run_seal_step, dim3(1), dim3(1), arguments, 0, stream);
}

cudaError_t load_seal_kernel() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, run_seal_step);
}

}  // namespace hocket::detail
