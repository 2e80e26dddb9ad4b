#pragma once

#include <bit>
#include <cstdint>

// Conversions of single half-precision values. They round to nearest even, keep subnormals and
// infinities, and narrow every NaN to the positive quiet one. Highway's portable ones do not.

namespace hocket::detail {

struct Bfloat16Bits {
  static constexpr std::uint16_t infinity = 0x7F80;
  static constexpr std::uint16_t nan = 0x7FC0;

  static float widen(std::uint16_t half) {
    return std::bit_cast<float>(std::uint32_t{half} << 16U);
  }

  static std::uint16_t narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    if ((bits & 0x7FFF'FFFFU) > 0x7F80'0000U) {
      return nan;
    }
    return static_cast<std::uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
  }
};

struct Float16Bits {
  static constexpr std::uint16_t infinity = 0x7C00;
  static constexpr std::uint16_t nan = 0x7E00;
  static constexpr std::uint16_t smallest_normal = 0x0400;
  static constexpr std::uint32_t bias_difference = (127U - 15U) << 23U;

  static float widen(std::uint16_t half) {
    const std::uint32_t magnitude = half & 0x7FFFU;
    std::uint32_t bits = (magnitude << 13U) + bias_difference;
    if (magnitude >= infinity) {
      bits |= 0x7F80'0000U;
    } else if (magnitude < smallest_normal) {
      bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return std::bit_cast<float>(bits | ((half & 0x8000U) << 16U));
  }

  static std::uint16_t narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7FFF'FFFFU;
    const auto size = std::bit_cast<float>(magnitude);
    std::uint32_t half = infinity;
    if (magnitude > 0x7F80'0000U) {
      return nan;
    }
    if (size < 0x1p-14F) {
      // Floats from 0.5 to 1 are 2^-24 apart, as subnormal halves are, so the addition rounds.
      half = std::bit_cast<std::uint32_t>(size + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
    } else if (size < 0x1p16F) {
      half = (magnitude - bias_difference + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    return static_cast<std::uint16_t>(half | ((bits >> 16U) & 0x8000U));
  }
};

}  // namespace hocket::detail
