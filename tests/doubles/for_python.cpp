// Puts the doubles under an installed wheel, for tests/support/fake_gpu.py to call through ctypes.
// The streams and arrays here come from this module's own copy of the library, and so are as
// foreign to the wheel's as a framework's would be.

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>

#include <cstring>
#include <list>
#include <map>

#include "doubles/fake_cuda.hpp"
#include "doubles/fake_nccl.hpp"
#include "doubles/gate.hpp"
#include "doubles/rank_gpu.hpp"
#include "hocket/dlpack.hpp"
#include "tensor/access.hpp"
#include "tensor/gpu.hpp"

namespace hocket::test {

namespace {

/// Freeing GPU memory waits for every stream, so all is kept until the end.
struct Session {
  RankGpu gpu;
  std::list<cuda::Stream> streams;
  std::list<cuda::Event> events;
  std::list<Tensor> tensors;
  std::list<Gate> gates;
  std::map<const Tensor*, std::shared_ptr<int>> tokens;  ///< Each export holds its tensor's.
};

Session* session = nullptr;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void start(int rank, int size) { session = new Session{RankGpu(rank, size)}; }
detail::CudaRuntime* fake_cuda() { return &RankGpu::cuda(); }
const detail::LoadedNccl* fake_nccl() {
  static const detail::LoadedNccl loaded = detail::load_nccl();
  return &loaded;
}

/// Whether the doubles saw no race, leak or misuse. They print what they did see.
bool finish() {
  delete session;
  return !testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed();
}

void set_device(int device) { RankGpu::cuda().restore_device(device); }
bool has_context(int device) { return RankGpu::cuda().contexts().contains(device); }
void set_full(bool is_full) { RankGpu::cuda().is_full = is_full; }
int count_kernels() { return RankGpu::nccl().kernels; }

/// A null `native` is the default stream.
cuda::Stream* wrap_stream(CUstream_st* native, int device) {
  return &session->streams.emplace_back(cuda::Stream::wrap(native, {DeviceType::cuda, device}));
}
CUstream_st* create_stream(int device) {
  return session->streams.emplace_back(Device(DeviceType::cuda, device)).native();
}
bool is_completed(const cuda::Stream* stream) { return stream->is_completed(); }
void capture(CUstream_st* native) { RankGpu::cuda().capture(native); }
cuda::Event* record(const cuda::Stream* stream) { return &session->events.emplace_back(*stream); }
void wait_for_event(const cuda::Stream* stream, const cuda::Event* event) { stream->wait(*event); }
Gate* close_gate(const cuda::Stream* stream) {
  const cuda::DeviceGuard guard(stream->device());
  return &session->gates.emplace_back(*stream);
}
void open_gate(Gate* gate) { gate->open(); }

Tensor* allocate(const std::int64_t* sizes, int dims, const char* dtype, int device) {
  return &session->tensors.emplace_back(
      Tensor::empty(Sizes(sizes, sizes + dims), parse_dtype(dtype), {DeviceType::cuda, device}));
}
Tensor* import_tensor(DLManagedTensorVersioned* managed) {
  return &session->tensors.emplace_back(from_dlpack(managed));
}
DLManagedTensorVersioned* export_tensor(const Tensor* tensor) {
  const auto& token = session->tokens.try_emplace(tensor, std::make_shared<int>()).first->second;
  return to_dlpack_versioned(detail::TensorAccess::adopt(tensor->data_ptr(), token, tensor->sizes(),
                                                         tensor->dtype(), tensor->device()));
}
int count_exports(const Tensor* tensor) {
  return static_cast<int>(session->tokens.at(tensor).use_count()) - 1;
}

/// Queues the copy, and does not wait for it.
void upload(const Tensor* tensor, const void* values, const cuda::Stream* stream) {
  const cuda::DeviceGuard guard(tensor->device());
  const Tensor& pinned =
      session->tensors.emplace_back(cuda::pinned_empty(tensor->sizes(), tensor->dtype()));
  std::memcpy(pinned.data_ptr(), values, pinned.nbytes());
  RankGpu::cuda().copy_async(tensor->data_ptr(), pinned.data_ptr(), pinned.nbytes(),
                             detail::handle_of(*stream));
}
void download(const Tensor* tensor, void* values, const cuda::Stream* stream) {
  const cuda::StreamGuard guard(*stream);
  Tensor::from_blob(values, tensor->sizes(), tensor->dtype()).copy_(*tensor);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace hocket::test
