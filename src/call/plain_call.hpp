#pragma once

#include <cstddef>
#include <cstdint>

#include "call/signature.hpp"
#include "tensor/dims.hpp"

namespace hocket::detail {

/// A small collective whose two arguments are separate runs of the host's memory. Whether it is
/// valid, and which Call it becomes, then follows from its shape alone.
struct PlainCall {
  /// Of an argument. Beyond this, a call's time is in its data.
  static constexpr std::size_t most_bytes = std::size_t{16} << 10U;

  struct Shape {
    std::uint32_t in_count = 0;
    std::uint32_t out_count = 0;
    std::int32_t root = -1;
    Verb verb{};
    ReduceOp op{};
    DType in_dtype{};
    DType out_dtype{};
    bool is_out_of_place = false;

    friend bool operator==(const Shape&, const Shape&) = default;
  };

  Shape shape;
  std::byte* in = nullptr;
  std::byte* out = nullptr;
  const Dims* dims = nullptr;
};

}  // namespace hocket::detail
