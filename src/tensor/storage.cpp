#include "tensor/storage.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/errors.hpp"
#include "tensor/gpu.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t line_alignment = 64;
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20U;

std::shared_ptr<void> allocate_on_host(std::size_t bytes) {
  const bool huge = bytes >= 2 * huge_page_bytes;
  void* data = nullptr;
  if (const int error = posix_memalign(&data, huge ? huge_page_bytes : line_alignment, bytes)) {
    fail(ErrorCode::system, "cannot allocate {} bytes for a tensor: {}", bytes, errno_text(error));
  }
  if (huge) {
    madvise(data, bytes, MADV_HUGEPAGE);  // Fewer faults and TLB misses; a refusal does no harm.
  }
  return {data, [](void* memory) { std::free(memory); }};
}

}  // namespace

Device resolve_device(Device device) {
  if (device.type() == DeviceType::cpu) {
    return device;
  }
  CudaRuntime& runtime = cuda_runtime();
  if (device.index() >= runtime.device_count()) {
    refuse("device is {}; expected an index below {}, the number of GPUs that this process sees",
           to_string(device), runtime.device_count());
  }
  return device.index() < 0 ? Device(DeviceType::cuda, runtime.current_device()) : device;
}

std::shared_ptr<void> allocate_storage(std::size_t bytes, Device device) {
  if (bytes == 0) {
    return nullptr;
  }
  if (device.type() == DeviceType::cpu) {
    return allocate_on_host(bytes);
  }
  CudaRuntime& runtime = cuda_runtime();
  return {runtime.allocate(device.index(), bytes),
          [&runtime, device](void* memory) { runtime.free(device.index(), memory); }};
}

void fill_with_zeros(void* data, std::size_t bytes, Device device) {
  if (bytes == 0) {
    return;
  }
  if (device.type() == DeviceType::cpu) {
    std::memset(data, 0, bytes);
  } else {
    cuda_runtime().zero_async(data, bytes, handle_of(cuda::current_stream(device)));
  }
}

}  // namespace hocket::detail
