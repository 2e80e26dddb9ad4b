#pragma once

#include <array>
#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "hocket/export.hpp"

namespace hocket {

/// The type of a tensor's elements. The float8 types can be moved but not reduced.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  float8_e4m3,
  float8_e5m2,
};

namespace detail {

struct DTypeRow {
  std::string_view name;
  std::size_t size;
};

inline constexpr std::array<DTypeRow, 17> dtype_table{{
    {"boolean", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"float8_e4m3", 1},
    {"float8_e5m2", 1},
}};

template <class T, class... Choices>
concept OneOf = (std::is_same_v<std::remove_cv_t<T>, Choices> || ...);

/// A C++ type that has a DType.
template <class T>
concept Element = (std::is_integral_v<T> && sizeof(T) <= 8) ||
                  OneOf<T, std::byte, float, double, std::complex<float>, std::complex<double>>;

template <Element T>
consteval DType dtype_of() {
  if constexpr (OneOf<T, bool>) {
    return DType::boolean;
  } else if constexpr (OneOf<T, float, double>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else if constexpr (OneOf<T, std::complex<float>, std::complex<double>>) {
    return sizeof(T) == 8 ? DType::complex64 : DType::complex128;
  } else {
    // The sign of plain char differs between processors, and ranks must agree on the dtype.
    const DType narrowest = std::is_signed_v<T> && !OneOf<T, char> ? DType::int8 : DType::uint8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  }
}

}  // namespace detail

/// Bytes per element.
constexpr std::size_t element_size(DType dtype) {
  return detail::dtype_table.at(static_cast<std::size_t>(dtype)).size;
}

/// The enumerator's name, such as "float32".
constexpr std::string_view to_string(DType dtype) {
  return detail::dtype_table.at(static_cast<std::size_t>(dtype)).name;
}

/// Reads a name in any case, or a usual alias ("float", "half", "bf16", "bool").
/// Throws `invalid_argument`, listing the choices.
HOCKET_API DType parse_dtype(std::string_view text);

HOCKET_API std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace hocket
