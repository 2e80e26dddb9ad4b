#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace hocket::detail {

/// Folds `value` into a running digest. Against accidents, not against an adversary.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
  digest = (digest ^ value) * 0x9E3779B97F4A7C15U;
  return (digest ^ (digest >> 32U)) + 1;
}

/// The shape of what is reduced or broadcast, without its dimensions of 1. Flat data fits any
/// shape, so this is no part of a call's digest. Messages carry it instead, and a rank with flat
/// data passes on what it has heard.
struct Dims {
  static constexpr unsigned digest_bits = 24;

  Dims() = default;
  explicit Dims(std::span<const std::int64_t> sizes) {
    std::uint64_t mixed = 0;
    for (const std::int64_t size : sizes.size() > 1 ? sizes : sizes.first(0)) {
      if (size != 1 && count++ < first.size()) {
        first[count - 1] = static_cast<std::uint32_t>(std::min<std::int64_t>(size, UINT32_MAX));
      }
      mixed = size != 1 ? mix(mixed, size) : mixed;
    }
    digest = count > 1 ? std::max<std::uint32_t>(mixed >> (64 - digest_bits), 1) : 0;
  }

  std::uint32_t digest = 0;  ///< Zero if it is flat.
  // For people.
  std::uint32_t count = 0;
  std::array<std::uint32_t, 4> first{};
};

/// Of two `Dims::digest`.
constexpr bool shapes_clash(std::uint32_t a, std::uint32_t b) { return a != b && a != 0 && b != 0; }

/// " in shape [2, 3]", or nothing if it is flat.
std::string describe(const Dims& dims);

}  // namespace hocket::detail
