#include "hocket/cuda.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "tensor/access.hpp"
#include "tensor/gpu.hpp"
#include "tensor/storage.hpp"

namespace hocket::cuda {

using detail::cuda_runtime;
using detail::CudaRuntime;
using detail::handle_of;

namespace {

/// Those of the thread's guards, innermost last. Null outside any, since exit handlers run after a
/// thread's own objects have been destroyed.
thread_local std::vector<Stream>* guarded_streams = nullptr;

Device resolve_gpu(Device device) {
  if (device.type() != DeviceType::cuda) {
    detail::refuse("device is {}; expected a GPU, such as cuda or cuda:0", to_string(device));
  }
  return detail::resolve_device(device);
}

}  // namespace

int device_count() {
  CudaRuntime* runtime = detail::find_cuda_runtime();
  return runtime == nullptr ? 0 : runtime->device_count();
}

Device current_device() { return detail::resolve_device(DeviceType::cuda); }

void set_device(Device device) {
  const int index = resolve_gpu(device).index();
  cuda_runtime().set_device(index);
}

DeviceGuard::DeviceGuard(Device device) : previous_(current_device()) { set_device(device); }

DeviceGuard::~DeviceGuard() { cuda_runtime().restore_device(previous_.index()); }

Stream::Stream(Device device) : device_(resolve_gpu(device)) {
  CudaRuntime& runtime = cuda_runtime();
  const detail::StreamHandle stream = runtime.create_stream(device_.index());
  native_.reset(static_cast<CUstream_st*>(stream.native),
                [&runtime, stream](CUstream_st*) { runtime.destroy(stream); });
}

Stream::Stream(Device device, std::shared_ptr<CUstream_st> native) noexcept
    : device_(device), native_(std::move(native)) {}

Stream Stream::wrap(CUstream_st* native, Device device) {
  return {resolve_gpu(device), std::shared_ptr<CUstream_st>(std::shared_ptr<void>(), native)};
}

void Stream::wait(const Event& event) const {
  cuda_runtime().wait_for_event(handle_of(*this), {event.device_.index(), event.native_.get()});
}

bool Stream::is_completed() const { return cuda_runtime().is_completed(handle_of(*this)); }

void Stream::synchronize() const { cuda_runtime().synchronize(handle_of(*this)); }

Event::Event(const Stream& stream) : device_(stream.device()) {
  CudaRuntime& runtime = cuda_runtime();
  const detail::EventHandle event = runtime.record(handle_of(stream));
  native_.reset(event.native, [&runtime, event](void*) { runtime.destroy(event); });
}

bool Event::is_completed() const {
  return cuda_runtime().is_completed(detail::EventHandle{device_.index(), native_.get()});
}

void Event::synchronize() const {
  cuda_runtime().synchronize(detail::EventHandle{device_.index(), native_.get()});
}

Stream current_stream(Device device) {
  device = resolve_gpu(device);
  if (guarded_streams != nullptr) {
    const auto found = std::find_if(guarded_streams->rbegin(), guarded_streams->rend(),
                                    [&](const Stream& each) { return each.device() == device; });
    if (found != guarded_streams->rend()) {
      return *found;
    }
  }
  return Stream::wrap(nullptr, device);
}

StreamGuard::StreamGuard(const Stream& stream) : device_guard_(stream.device()) {
  guarded_streams = guarded_streams != nullptr ? guarded_streams : new std::vector<Stream>;
  guarded_streams->push_back(stream);
}

StreamGuard::~StreamGuard() {
  guarded_streams->pop_back();
  if (guarded_streams->empty()) {
    delete std::exchange(guarded_streams, nullptr);
  }
}

Tensor pinned_empty(const detail::Extents& sizes, DType dtype) {
  const std::size_t bytes = detail::checked_nbytes(sizes, dtype);
  CudaRuntime& runtime = cuda_runtime();
  if (bytes == 0) {
    return Tensor::empty(sizes, dtype);
  }
  const std::shared_ptr<void> memory(runtime.allocate_pinned(bytes),
                                     [&runtime](void* pinned) { runtime.free_pinned(pinned); });
  return detail::TensorAccess::adopt(memory.get(), memory, sizes, dtype);
}

bool is_pinned(const Tensor& tensor) {
  return tensor.device() == Device() && tensor.layout() == Layout::strided && tensor.numel() != 0 &&
         device_count() != 0 && cuda_runtime().is_pinned(tensor.data_ptr());
}

}  // namespace hocket::cuda
