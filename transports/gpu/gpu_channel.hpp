#pragma once

#include "gpu/gpu_context.hpp"

namespace hocket::detail {

/// Adds GPU memory to a channel that knows only the host's, by staging or through NCCL. It stays
/// out of the way, and does not start CUDA, until the group is given a CUDA tensor.
void add_gpu_support(DataChannel& channel, Monitor& monitor, NcclUse nccl_use);

}  // namespace hocket::detail
