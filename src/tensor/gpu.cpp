// Only contiguous bytes cross between memories. A strided side is packed or unpacked where it
// lives, by the kernel on a GPU.

#include "tensor/gpu.hpp"

#include "base/errors.hpp"
#include "tensor/access.hpp"
#include "tensor/strided_copy.hpp"

namespace hocket::detail {

namespace {

StreamHandle stream_for(Device gpu) { return handle_of(cuda::current_stream(gpu)); }

void copy_within_gpu(const Tensor& to, const Tensor& from) {
  const CopyShape shape = plan_copy(to, from);
  if (shape.axes.empty()) {
    cuda_runtime().copy_async(to.data_ptr(), from.data_ptr(), shape.run_bytes,
                              stream_for(to.device()));
  } else {
    cuda_runtime().copy_strided_async(to.data_ptr(), from.data_ptr(), shape,
                                      stream_for(to.device()));
  }
}

/// Contiguous room for the elements of `tensor`, on its device.
Tensor scratch_like(const Tensor& tensor) {
  return is_on_gpu(tensor) ? stream_ordered_empty(tensor.sizes(), tensor.dtype(), tensor.device())
                           : Tensor::empty(tensor.sizes(), tensor.dtype());
}

void cross(const Tensor& to, const Tensor& from) {
  CudaRuntime& runtime = cuda_runtime();
  if (!is_on_gpu(to) || !is_on_gpu(from)) {
    const StreamHandle stream = stream_for((is_on_gpu(to) ? to : from).device());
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

Tensor stream_ordered_empty(const Sizes& sizes, DType dtype, Device gpu) {
  const std::shared_ptr<void> memory(
      cuda_runtime().allocate_async(checked_nbytes(sizes, dtype), stream_for(gpu)),
      [gpu](void* scratch) { cuda_runtime().free_async(scratch, stream_for(gpu)); });
  return TensorAccess::adopt(memory.get(), memory, sizes, dtype, gpu);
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
