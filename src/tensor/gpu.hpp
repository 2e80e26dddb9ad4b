#pragma once

#include "cuda/runtime.hpp"
#include "hocket/cuda.hpp"

namespace hocket::detail {

inline StreamHandle handle_of(const cuda::Stream& stream) {
  return {stream.device().index(), stream.native()};
}

inline bool is_on_gpu(const Tensor& tensor) { return tensor.device().type() == DeviceType::cuda; }

/// Throws `unsupported` if `stream` is being captured. A replay would bypass the host, which checks
/// every call.
void refuse_capture(std::string_view call, const cuda::Stream& stream);

/// An uninitialised, non-empty tensor that is made, and later freed, in the order of the then
/// current stream. Unlike `Tensor::empty`, dropping it never waits for the GPU.
Tensor stream_ordered_empty(const Sizes& sizes, DType dtype, Device gpu);

/// Copies between non-empty tensors of the same sizes and dtype that share no byte, at least one of
/// them on a GPU. It is ordered on the current stream of each GPU, and blocks only if the other
/// tensor is on the host.
void copy_with_gpu(const Tensor& to, const Tensor& from);

}  // namespace hocket::detail
