#pragma once

#include <cstddef>
#include <cstring>

namespace hocket::detail {

/// Starts to take a cache line back from its last reader, so that the next write need not wait.
inline void prepare_to_write(const void* line) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));  // The builtin needs a -m flag.
#else
  __builtin_prefetch(line, 1);
#endif
}

/// How far ahead of a sweep that pays off.
inline constexpr std::size_t claim_distance = 512;

enum class Stores {
  cached,
  streaming,  ///< Written straight to memory, without being read first.
  claiming,   ///< Cached, and the source's lines are fetched as if to write them, which comes next.
  string,     ///< Cached, by an instruction that overwrites whole lines without fetching them.
};

/// An output that would leave the caches before anyone could read it is better streamed.
Stores stores_for(std::size_t output_bytes) noexcept;

void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                     Stores stores) noexcept;

/// Copies between ranges that do not overlap; `bytes` may be zero.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                       Stores stores = Stores::cached) noexcept {
  if (bytes >= (stores == Stores::string ? 1024 : 2048)) {
    copy_many_bytes(to, from, bytes, stores);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace hocket::detail
