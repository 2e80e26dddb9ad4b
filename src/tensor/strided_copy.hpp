#pragma once

#include <cstddef>

#include "cuda/copy_shape.hpp"
#include "hocket/tensor.hpp"

namespace hocket::detail {

/// How to copy between two non-empty tensors of the same sizes and dtype, in the order of the
/// destination's addresses and with as few loops as their strides allow.
CopyShape plan_copy(const Tensor& to, const Tensor& from);

/// Carries out `shape` on host memory that does not overlap.
void copy_on_host(std::byte* to, const std::byte* from, const CopyShape& shape);

}  // namespace hocket::detail
