// Only contiguous bytes cross between memories. A strided side is packed or unpacked where it
// lives, by the kernel on a GPU.

#include "tensor/gpu.hpp"

#include "base/errors.hpp"
#include "tensor/access.hpp"
#include "tensor/strided_copy.hpp"

namespace hocket::detail {

namespace {

StreamHandle stream_for(const Tensor& tensor) {
  return handle_of(cuda::current_stream(tensor.device()));
}

void copy_within_gpu(const Tensor& to, const Tensor& from) {
  const CopyShape shape = plan_copy(to, from);
  if (shape.axes.empty()) {
    cuda_runtime().copy_async(to.data_ptr(), from.data_ptr(), shape.run_bytes, stream_for(to));
  } else {
    cuda_runtime().copy_strided_async(to.data_ptr(), from.data_ptr(), shape, stream_for(to));
  }
}

/// Contiguous room for the elements of `tensor`, on its device.
Tensor scratch_like(const Tensor& tensor) {
  return is_on_gpu(tensor) ? stream_ordered_empty(tensor.sizes(), tensor.dtype(),
                                                  cuda::current_stream(tensor.device()))
                           : Tensor::empty(tensor.sizes(), tensor.dtype());
}

void cross(const Tensor& to, const Tensor& from) {
  CudaRuntime& runtime = cuda_runtime();
  if (!is_on_gpu(to) || !is_on_gpu(from)) {
    const StreamHandle stream = stream_for(is_on_gpu(to) ? to : from);
    runtime.copy_async(to.data_ptr(), from.data_ptr(), to.nbytes(), stream);
    runtime.synchronize(stream);
    return;
  }
  const cuda::Stream sender = cuda::current_stream(from.device());
  const cuda::Stream receiver = cuda::current_stream(to.device());
  receiver.wait(cuda::Event(sender));
  runtime.copy_from_peer_async(to.data_ptr(), from.data_ptr(), from.device().index(), to.nbytes(),
                               handle_of(receiver));
  sender.wait(cuda::Event(receiver));  // Its later work may overwrite or free the source.
}

}  // namespace

void refuse_capture(std::string_view call, const cuda::Stream& stream) {
  if (cuda_runtime().is_capturing(handle_of(stream))) {
    fail(ErrorCode::unsupported,
         "{}: the stream on {} is being captured; make the call outside the CUDA graph", call,
         to_string(stream.device()));
  }
}

Tensor stream_ordered_empty(const Sizes& sizes, DType dtype, const cuda::Stream& stream) {
  CudaRuntime& runtime = cuda_runtime();
  const std::shared_ptr<void> memory(
      runtime.allocate_async(checked_nbytes(sizes, dtype), handle_of(stream)),
      [&runtime, stream](void* scratch) { runtime.free_async(scratch, handle_of(stream)); });
  return TensorAccess::adopt(memory.get(), memory, sizes, dtype, stream.device());
}

void copy_with_gpu(const Tensor& to, const Tensor& from) {
  if (to.device() == from.device()) {
    copy_within_gpu(to, from);
    return;
  }
  const Tensor source = from.is_contiguous() ? from : scratch_like(from).copy_(from);
  if (to.is_contiguous()) {
    cross(to, source);
  } else {
    const Tensor arrived = scratch_like(to);
    cross(arrived, source);
    to.copy_(arrived);
  }
}

}  // namespace hocket::detail
