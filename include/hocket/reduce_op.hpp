#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>

#include "hocket/export.hpp"

namespace hocket {

/// How the ranks' values are combined.
///
/// Integers wrap, but their `avg` is the true mean, truncated. NaN wins `min` and `max`. On
/// booleans `sum` and `max` are OR, `product` and `min` are AND, and there is no `avg`. Complex
/// numbers have `sum`, `product` and `avg`. The bitwise ops need integers or booleans.
enum class ReduceOp : std::uint8_t { sum, product, min, max, avg, bit_and, bit_or, bit_xor };

/// The enumerator's name, such as "bit_and".
HOCKET_API std::string_view to_string(ReduceOp op) noexcept;

/// Reads a name in any case, or a usual alias ("prod", "mean"). Throws `invalid_argument`, listing
/// the choices.
HOCKET_API ReduceOp parse_reduce_op(std::string_view text);

HOCKET_API std::ostream& operator<<(std::ostream& out, ReduceOp op);

}  // namespace hocket
