#pragma once

#include <cuda_runtime_api.h>

#include "cuda/seal_step.hpp"

namespace hocket::detail {

// As for the copy kernel.
cudaError_t launch_seal_kernel(SealStep step, cudaStream_t stream);
cudaError_t load_seal_kernel();

}  // namespace hocket::detail
