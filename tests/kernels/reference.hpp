#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

// What the kernels should compute, one element at a time, sharing no code with them.

namespace hocket::test {

using Bytes = std::vector<std::byte>;

bool reference_supports(DType dtype, ReduceOp op);

/// The reduction of one row of elements per rank.
Bytes reference_reduce(DType dtype, ReduceOp op, std::span<const Bytes> rows);

/// Seeded values: ordinary ones whose sums round, mixed with zeros of both signs, subnormals,
/// extremes, infinities and NaNs with any payload.
Bytes awkward_values(DType dtype, std::size_t count, std::uint64_t seed);

/// `count` times `value`, rounded to a real floating-point dtype.
Bytes repeated(DType dtype, double value, std::size_t count);

}  // namespace hocket::test
