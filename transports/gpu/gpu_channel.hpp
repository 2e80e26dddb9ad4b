#pragma once

#include <memory>

#include "gpu/gpu_context.hpp"
#include "native/native_channel.hpp"

namespace hocket::detail {

/// Adds GPU memory to a channel that knows only the host's, by staging or through NCCL. CPU calls
/// pass straight through, and never start CUDA.
std::unique_ptr<DataChannel> with_gpu_support(std::unique_ptr<DataChannel> host, Monitor& monitor,
                                              NcclUse nccl_use);
/// The same, but passing through costs a branch and no second virtual call.
std::unique_ptr<DataChannel> with_gpu_support(std::unique_ptr<NativeChannel> host, Monitor& monitor,
                                              NcclUse nccl_use);

}  // namespace hocket::detail
