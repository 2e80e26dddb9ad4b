#pragma once

#include <cstddef>
#include <memory>

#include "hocket/device.hpp"

namespace hocket::detail {

/// `device`, with the thread's current GPU filled in where it names none. Throws `unsupported`
/// without CUDA or a GPU, and `invalid_argument` for a GPU that this machine lacks.
Device resolve_device(Device device);

/// Uninitialised memory on a resolved device, aligned to at least a cache line; null for no bytes.
/// Throws `system` when memory runs out.
std::shared_ptr<void> allocate_storage(std::size_t bytes, Device device);

void fill_with_zeros(void* data, std::size_t bytes, Device device);

}  // namespace hocket::detail
