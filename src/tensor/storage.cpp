#include "tensor/storage.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/errors.hpp"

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
  if (device.type() != DeviceType::cpu) {
    fail(ErrorCode::unsupported, "device is {}, but this build has no CUDA", to_string(device));
  }
  return device;
}

std::shared_ptr<void> allocate_storage(std::size_t bytes, Device /*device*/) {
  return bytes == 0 ? nullptr : allocate_on_host(bytes);
}

void fill_with_zeros(void* data, std::size_t bytes, Device /*device*/) {
  if (bytes != 0) {
    std::memset(data, 0, bytes);
  }
}

}  // namespace hocket::detail
