#include "kernels/copy.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace hocket::detail {

#if defined(__x86_64__)
namespace {

template <Stores stores>
[[gnu::target("avx2")]] void copy_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t line = 64;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(to) % line;
  std::memcpy(to, from, head);
  std::size_t done = head;
  constexpr std::size_t ahead = 1024;  // The processor's own prefetching stops at each page.
  for (; done + line <= bytes; done += line) {
    const auto* source = reinterpret_cast<const __m256i_u*>(from + done);
    auto* target = reinterpret_cast<__m256i*>(to + done);
    if constexpr (stores != Stores::claiming) {
      __builtin_prefetch(from + done + ahead);
    }
    if (stores != Stores::streaming && done + claim_distance < bytes) {
      prepare_to_write(to + done + claim_distance);
      if constexpr (stores == Stores::claiming) {
        prepare_to_write(from + done + claim_distance);
      }
    }
    const __m256i low = _mm256_loadu_si256(source);
    const __m256i high = _mm256_loadu_si256(source + 1);
    if constexpr (stores == Stores::streaming) {
      _mm256_stream_si256(target, low);
      _mm256_stream_si256(target + 1, high);
    } else {
      _mm256_store_si256(target, low);
      _mm256_store_si256(target + 1, high);
    }
  }
  std::memcpy(to + done, from + done, bytes - done);
  if constexpr (stores == Stores::streaming) {
    _mm_sfence();  // Such stores are not ordered by a later release.
  }
}

bool has_fast_strings() {
  constexpr unsigned erms = 1U << 9U;
  unsigned features = 0;
  unsigned unused = 0;
#ifndef HOCKET_IS_SANITIZED  // Sanitizers do not see what the instruction touches.
  __get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
#endif
  return (features & erms) != 0;
}

/// Not `memcpy`, which minds no addresses: on AMD's Zen 3 and 4 the instruction is many times
/// slower if the target is just ahead of the source, modulo the page size.
void copy_string(std::byte* to, const std::byte* from, std::size_t bytes) {
  static const bool is_fast = has_fast_strings();
  const auto lead = reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  if (is_fast && (lead - 1) % 4096 >= 63) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
  } else {
    copy_lines<Stores::cached>(to, from, bytes);
  }
}

}  // namespace
#endif

void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                     [[maybe_unused]] Stores stores) noexcept {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    // In the order of Stores.
    static constexpr std::array loops{copy_lines<Stores::cached>, copy_lines<Stores::streaming>,
                                      copy_lines<Stores::claiming>, copy_string};
    loops[static_cast<std::size_t>(stores)](to, from, bytes);
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

Stores stores_for(std::size_t output_bytes) noexcept {
  // The last level is shared with the input and with other ranks. Some machines report that of the
  // whole socket, and some none.
  static const auto limit = static_cast<std::size_t>(
      std::clamp<long>(sysconf(_SC_LEVEL3_CACHE_SIZE) / 4, 2L << 20U, 8L << 20U));
  return output_bytes >= limit ? Stores::streaming : Stores::cached;
}

}  // namespace hocket::detail
