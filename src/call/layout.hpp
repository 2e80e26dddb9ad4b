#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// A layout is a digest of what a struct holds, or zero if nobody can say.

namespace hocket::detail {

/// The low two bits of a layout. Each sees other things of a struct, so only its own compare.
enum class Describer : std::uint32_t { compiler, dtype, buffer_format };

constexpr std::uint32_t layout_of(Describer describer, std::string_view description) {
  std::uint32_t digest = 0x811C9DC5U;  // FNV-1a.
  for (const char letter : description) {
    digest = (digest ^ static_cast<unsigned char>(letter)) * 0x01000193U;
  }
  return (digest << 2U) | static_cast<std::uint32_t>(describer);
}

constexpr bool layouts_clash(std::uint32_t a, std::uint32_t b) {
  return a != b && a != 0 && b != 0 && a % 4 == b % 4;
}

/// DLPack's floats of a byte or less, from `kDLFloat8_e3m4` on, as NumPy's ml_dtypes names them.
/// Those that are no DType move as structs of one byte.
inline constexpr auto small_float_names = std::to_array<std::string_view>(
    {"float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz",
     "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn",
     "float4_e2m1fn"});

}  // namespace hocket::detail
