#pragma once

#include <cstddef>
#include <vector>

#include "cuda/copy_shape.hpp"
#include "hocket/tensor.hpp"

namespace hocket::detail {

/// How to copy between two non-empty tensors of the same sizes and dtype, in the order of the
/// destination's addresses and with as few loops as their strides allow.
CopyShape plan_copy(const Tensor& to, const Tensor& from);
/// The same for items of `item_bytes`. On the host, a `from_stride` may be a negative one, cast.
CopyShape plan_copy(std::vector<CopyAxis> axes, std::size_t item_bytes);

/// Carries out `shape` on host memory that does not overlap.
void copy_on_host(std::byte* to, const std::byte* from, const CopyShape& shape);

}  // namespace hocket::detail
