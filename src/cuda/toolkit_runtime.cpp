// CudaRuntime on the real CUDA runtime. That is linked statically and looks for the driver only
// when first called, so the library loads on machines that have neither.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <bit>
#include <mutex>
#include <vector>

#include "base/errors.hpp"
#include "cuda/copy_kernel.hpp"
#include "cuda/runtime.hpp"
#include "cuda/seal_kernel.hpp"

namespace hocket::detail {

namespace {

void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // Or the program would find our error in its own next check.
    fail(ErrorCode::system, "CUDA cannot {}: {} ({})", action, cudaGetErrorString(status),
         cudaGetErrorName(status));
  }
}

/// For releases, which fail only once CUDA is shutting down or an earlier error has broken it.
void disregard(cudaError_t status) noexcept {
  if (status != cudaSuccess) {
    cudaGetLastError();
  }
}

bool check_ready(cudaError_t status) {
  if (status == cudaErrorNotReady) {
    disregard(status);
    return false;
  }
  check(status, "finish its work");
  return true;
}

/// The runtime cannot leave a device without making a context on the next, but the driver can.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);  // Linking would tie the library to it.
  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(dlsym(library, name));
  }
  decltype(&cuCtxGetCurrent) get_context = find<decltype(get_context)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context = find<decltype(set_context)>("cuCtxSetCurrent");
  decltype(&cuDevicePrimaryCtxGetState) get_state =
      find<decltype(get_state)>("cuDevicePrimaryCtxGetState");
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  driver().get_context(&context);
  return context;
}

/// Runs `call` with `device` current, and returns the first error.
template <class Call>
cudaError_t on_device(int device, Call call) {
  CUcontext previous = current_context();
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) {
    // Otherwise even a query fails, and ruins the graph, while any thread captures one.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    status = call();
    cudaThreadExchangeStreamCaptureMode(&mode);
  }
  driver().set_context(previous);
  return status;
}

/// Calls a function whose last argument is the stream. The device says what a null stream means.
template <class Function, class... Arguments>
cudaError_t on_stream(StreamHandle stream, Function function, Arguments... arguments) {
  return on_device(stream.device, [&] {
    return function(arguments..., static_cast<cudaStream_t>(stream.native));
  });
}

cudaEvent_t native_event(EventHandle event) { return static_cast<cudaEvent_t>(event.native); }

cudaError_t on_event(EventHandle event, cudaError_t (*function)(cudaEvent_t)) {
  return on_device(event.device, [&] { return function(native_event(event)); });
}

class ToolkitRuntime final : public CudaRuntime {
 public:
  explicit ToolkitRuntime(int device_count) : device_count_(device_count), pools_(device_count) {}

  int device_count() override { return device_count_; }

  int current_device() override {
    int device = 0;
    if (current_context() != nullptr) {  // Or the runtime would name the last that we used.
      check(cudaGetDevice(&device), "tell the current device");
    }
    return device;
  }

  void set_device(int device) override { check(cudaSetDevice(device), "select a device"); }

  void restore_device(int device) noexcept override {
    unsigned flags = 0;
    int has_context = 0;
    driver().get_state(device, &flags, &has_context);
    has_context != 0 ? disregard(cudaSetDevice(device)) : void(driver().set_context(nullptr));
  }

  GpuUuid uuid(int device) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "describe a device");
    return std::bit_cast<GpuUuid>(properties.uuid);
  }

  void* allocate(int device, std::size_t bytes) override {
    void* memory = nullptr;
    check(on_device(device, [&] { return cudaMalloc(&memory, bytes); }),
          fmt::format("allocate {} bytes on cuda:{}", bytes, device));
    return memory;
  }

  void free(int device, void* memory) noexcept override {
    disregard(on_device(device, [&] { return cudaFree(memory); }));
  }

  void* allocate_pinned(std::size_t bytes) override {
    void* memory = nullptr;
    check(on_device(current_device(),
                    [&] { return cudaHostAlloc(&memory, bytes, cudaHostAllocPortable); }),
          fmt::format("pin {} bytes of host memory", bytes));
    return memory;
  }

  void free_pinned(void* memory) noexcept override { disregard(cudaFreeHost(memory)); }

  bool is_pinned(const void* host_memory) override {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, host_memory), "look up an address");
    return attributes.type == cudaMemoryTypeHost;
  }

  void* allocate_async(std::size_t bytes, StreamHandle stream) override {
    void* memory = nullptr;
    const auto allocate_from_pool = [&](cudaStream_t own) {
      cudaMemPool_t pool = nullptr;
      const cudaError_t status = find_pool(stream.device, pool);
      return status == cudaSuccess ? cudaMallocFromPoolAsync(&memory, bytes, pool, own) : status;
    };
    check(on_stream(stream, allocate_from_pool),
          fmt::format("allocate {} bytes of scratch on cuda:{}", bytes, stream.device));
    return memory;
  }

  void free_async(void* memory, StreamHandle stream) noexcept override {
    disregard(on_stream(stream, cudaFreeAsync, memory));
  }

  void keep_freed_async(int device, std::size_t bytes) noexcept override {
    disregard(on_device(device, [&] {
      cudaMemPool_t pool = nullptr;
      std::uint64_t threshold = bytes;
      cudaError_t status = find_pool(device, pool);
      if (status == cudaSuccess) {
        status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
      }
      return status == cudaSuccess ? cudaMemPoolTrimTo(pool, bytes) : status;
    }));
  }

  StreamHandle create_stream(int device) override {
    // Loading a kernel can wait for the whole GPU, which later may be waiting for a late rank.
    disregard(on_device(device, load_copy_kernel));
    disregard(on_device(device, load_seal_kernel));
    cudaStream_t stream = nullptr;
    check(on_device(device,
                    [&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }),
          "create a stream");
    return {device, stream};
  }

  void destroy(StreamHandle stream) noexcept override {
    disregard(on_stream(stream, cudaStreamDestroy));
  }

  bool is_completed(StreamHandle stream) override {
    return check_ready(on_stream(stream, cudaStreamQuery));
  }

  bool is_capturing(StreamHandle stream) override {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    const cudaError_t status =
        on_stream(stream, [&](cudaStream_t own) { return cudaStreamIsCapturing(own, &capture); });
    disregard(status);
    return capture != cudaStreamCaptureStatusNone || status == cudaErrorStreamCaptureImplicit;
  }

  void synchronize(StreamHandle stream) override {
    check_ready(on_stream(stream, cudaStreamSynchronize));
  }

  EventHandle record(StreamHandle stream) override {
    cudaEvent_t event = nullptr;
    const auto create_and_record = [&](cudaStream_t own) {
      const cudaError_t status = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
      return status == cudaSuccess ? cudaEventRecord(event, own) : status;
    };
    check(on_stream(stream, create_and_record), "record an event");
    return {stream.device, event};
  }

  void destroy(EventHandle event) noexcept override {
    disregard(on_event(event, cudaEventDestroy));
  }

  bool is_completed(EventHandle event) override {
    return check_ready(on_event(event, cudaEventQuery));
  }

  void synchronize(EventHandle event) override {
    check_ready(on_event(event, cudaEventSynchronize));
  }

  void wait_for_event(StreamHandle stream, EventHandle event) override {
    const auto wait = [&](cudaStream_t waiter) {
      return cudaStreamWaitEvent(waiter, native_event(event), 0);
    };
    check(on_stream(stream, wait), "make a stream wait for an event");
  }

  void copy_async(void* to, const void* from, std::size_t bytes, StreamHandle stream) override {
    check(on_stream(stream, cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault), "copy");
  }

  void copy_from_peer_async(void* to, const void* from, int from_device, std::size_t bytes,
                            StreamHandle stream) override {
    check(on_stream(stream, cudaMemcpyPeerAsync, to, stream.device, from, from_device, bytes),
          "copy between devices");
  }

  void copy_strided_async(void* to, const void* from, const CopyShape& shape,
                          StreamHandle stream) override {
    check(on_stream(stream, launch_copy_kernel, to, from, cut_into_words(to, from, shape)),
          "launch the copy kernel");
  }

  void zero_async(void* memory, std::size_t bytes, StreamHandle stream) override {
    check(on_stream(stream, cudaMemsetAsync, memory, 0, bytes), "clear memory");
  }

  void run_async(const SealStep& step, StreamHandle stream) override {
    check(on_stream(stream, launch_seal_kernel, step), "launch a kernel");
  }

 private:
  /// Our own, since the settings of the default one are the program's.
  cudaError_t find_pool(int device, cudaMemPool_t& pool) {
    const std::scoped_lock lock(pools_mutex_);
    cudaError_t status = cudaSuccess;
    if (pools_[device] == nullptr) {
      cudaMemPoolProps properties{};
      properties.allocType = cudaMemAllocationTypePinned;
      properties.location.type = cudaMemLocationTypeDevice;
      properties.location.id = device;
      status = cudaMemPoolCreate(&pools_[device], &properties);
    }
    pool = pools_[device];
    return status;
  }

  int device_count_;
  std::mutex pools_mutex_;
  std::vector<cudaMemPool_t> pools_;
};

}  // namespace

SystemRuntime start_system_runtime() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) {
    return {new ToolkitRuntime(count), {}};
  }
  disregard(status);
  int driver_version = 0;
  disregard(cudaDriverGetVersion(&driver_version));
  return {nullptr, fmt::format("this machine has no usable GPU: {}",
                               driver_version == 0 ? "no NVIDIA driver is installed"
                                                   : cudaGetErrorString(status))};
}

}  // namespace hocket::detail
