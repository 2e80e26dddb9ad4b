#pragma once

#include <cstddef>

#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

namespace hocket::detail {

/// Writes `count` times the value that `op` changes nothing with. `dtype` must have that op.
void fill_with_identity(DType dtype, ReduceOp op, std::byte* out, std::size_t count);

}  // namespace hocket::detail
