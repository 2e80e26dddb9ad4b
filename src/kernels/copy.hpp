#pragma once

#include <cstddef>
#include <cstring>

namespace hocket::detail {

enum class Stores {
  cached,
  streaming,  ///< Written straight to memory, without being read first.
};

/// An output that would leave the caches before anyone could read it is better streamed.
Stores stores_for(std::size_t output_bytes) noexcept;

/// `memcpy` would do, but from a few KiB up glibc uses `rep movsb`, which on AMD processors is
/// several times slower when the two addresses are nearly equal modulo the page size. A large
/// vector and a piece of shared memory usually are.
void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                     Stores stores) noexcept;

/// Copies between ranges that do not overlap; `bytes` may be zero.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                       Stores stores = Stores::cached) noexcept {
  if (bytes >= 2048) {
    copy_many_bytes(to, from, bytes, stores);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace hocket::detail
