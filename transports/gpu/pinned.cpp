#include "gpu/pinned.hpp"

#include <algorithm>
#include <bit>

namespace hocket::detail {

namespace {

constexpr std::size_t smallest_buffer = 4096;
constexpr std::size_t smallest_block = std::size_t{256} << 10U;

std::size_t size_class(std::size_t bytes) {
  return std::bit_ceil(std::max(bytes, smallest_buffer));
}

}  // namespace

std::byte* PinnedPool::take(std::size_t bytes, Device gpu) {
  const std::size_t size = size_class(bytes);
  std::vector<std::byte*>& idle = idle_[size];
  if (idle.empty()) {
    const cuda::DeviceGuard guard(gpu);
    const Tensor& block = blocks_.emplace_back(cuda::pinned_empty(
        {static_cast<std::int64_t>(std::max(size, smallest_block))}, DType::uint8));
    for (std::size_t offset = 0; offset < block.nbytes(); offset += size) {
      idle.push_back(static_cast<std::byte*>(block.data_ptr()) + offset);
    }
  }
  std::byte* buffer = idle.back();
  idle.pop_back();
  return buffer;
}

void PinnedPool::give_back(std::byte* buffer, std::size_t bytes) {
  idle_[size_class(bytes)].push_back(buffer);
}

}  // namespace hocket::detail
