#pragma once

#include "hocket/export.hpp"

namespace hocket::detail {

/// `release` makes a framework's allocator free the GPU memory that it has cached. It is called
/// when there is none for scratch, on any thread, and with no lock of ours held.
HOCKET_API void set_gpu_cache_releaser(void (*release)()) noexcept;
void release_gpu_cache();

}  // namespace hocket::detail
