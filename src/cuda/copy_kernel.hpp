#pragma once

#include <cuda_runtime_api.h>

#include "cuda/word_copy.hpp"

namespace hocket::detail {

// Both act on the current device.

cudaError_t launch_copy_kernel(void* to, const void* from, const WordCopy& copy,
                               cudaStream_t stream);

/// Loads the kernel now. CUDA would at its first launch, and may wait for other streams to do so.
cudaError_t load_copy_kernel();

}  // namespace hocket::detail
