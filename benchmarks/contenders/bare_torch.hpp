#pragma once

// The little of torch that DeepSpeed's kernel names, so that it builds unchanged without torch.

#include <bit>
#include <cstdint>

// The kernel counts on torch for these.
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): the names are torch's.

namespace c10 {
enum class ScalarType : std::uint8_t { Float, BFloat16, Half };
}

namespace at {

/// Only for the last few elements. It truncates, which is exact for the loop's values.
struct BFloat16 {
  BFloat16(float value) : bits(std::bit_cast<std::uint32_t>(value) >> 16U) {}
  operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

  std::uint16_t bits;
};
using Half = _Float16;

}  // namespace at

namespace torch {

struct Tensor {
  [[nodiscard]] void* data_ptr() const { return data; }
  [[nodiscard]] c10::ScalarType scalar_type() const { return type; }

  void* data;
  c10::ScalarType type;
};

}  // namespace torch

// NOLINTEND(readability-identifier-naming)
