#include "kernels/identity.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace hocket::detail {

namespace {

static_assert(std::endian::native == std::endian::little);

/// The bits of a type's notable values. Those of a complex number's imaginary part are zero.
struct Landmarks {
  std::uint64_t one;
  std::uint64_t highest;
  std::uint64_t lowest;
};

Landmarks landmarks_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return {1, 1, 0};
    case DType::float16:
      return {0x3C00, 0x7C00, 0xFC00};
    case DType::bfloat16:
      return {0x3F80, 0x7F80, 0xFF80};
    case DType::float32:
    case DType::complex64:
      return {0x3F80'0000, 0x7F80'0000, 0xFF80'0000};
    case DType::float64:
    case DType::complex128:
      return {0x3FF0ULL << 48U, 0x7FF0ULL << 48U, 0xFFF0ULL << 48U};
    default:
      const std::uint64_t sign = std::uint64_t{1} << ((8 * element_size(dtype)) - 1);
      return dtype <= DType::int64 ? Landmarks{1, sign - 1, sign} : Landmarks{1, UINT64_MAX, 0};
  }
}

std::uint64_t identity_of(DType dtype, ReduceOp op) {
  switch (op) {
    case ReduceOp::product:
      return landmarks_of(dtype).one;
    case ReduceOp::min:
      return landmarks_of(dtype).highest;
    case ReduceOp::max:
      return landmarks_of(dtype).lowest;
    case ReduceOp::bit_and:
      return dtype == DType::boolean ? 1 : UINT64_MAX;
    default:
      return 0;
  }
}

}  // namespace

void fill_with_identity(DType dtype, ReduceOp op, std::byte* out, std::size_t count) {
  const std::array<std::uint64_t, 2> element{identity_of(dtype, op), 0};
  const std::size_t size = element_size(dtype);
  for (std::size_t index = 0; index < count; ++index) {
    std::memcpy(out + (index * size), element.data(), size);
  }
}

}  // namespace hocket::detail
