#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

namespace hocket::test {

/// Test data: `count` elements that repeat `cycle`. Generated cycles have a prime length, so an
/// element in the wrong place shows, while a message of any size costs little more than its copy.
struct Values {
  DType dtype = DType::uint8;
  std::int64_t count = 0;
  std::vector<std::byte> cycle;

  [[nodiscard]] std::int64_t period() const {
    return static_cast<std::int64_t>(cycle.size() / element_size(dtype));
  }
};

/// The byte that fills outputs before a call, and all memory around a buffer.
inline constexpr std::byte filler{0xA5};

Values blank_values(DType dtype, std::int64_t count);

/// What `rank` contributes under `seed`. Floats use all their digits, so that the order of a sum
/// shows in its bits.
Values random_values(DType dtype, std::int64_t count, std::uint64_t seed, int rank);

/// Whether the API defines `op` on `dtype`.
bool can_reduce(DType dtype, ReduceOp op);

/// The serial reference: a tree over each host's ranks, then over the hosts. `hosts` labels each
/// rank with its host, and may be empty for one host. Shares no code with the library.
Values reduce_serially(const std::vector<Values>& ranks, ReduceOp op,
                       const std::vector<int>& hosts = {});

/// Whether two elements are equal, but for the payload of a NaN and for what `roundings` roundings
/// of each of as many terms can change.
bool is_close(DType dtype, const std::byte* a, const std::byte* b, int roundings);

/// Conversions for `float16` and `bfloat16`, rounding to nearest even.
float from_half(DType dtype, std::uint16_t bits);
std::uint16_t to_half(DType dtype, float value);

}  // namespace hocket::test
