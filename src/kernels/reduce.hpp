#pragma once

#include <cstddef>
#include <span>

#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"
#include "kernels/float_mode.hpp"

namespace hocket::detail {

/// The most operands that one kernel call takes.
inline constexpr std::size_t max_operands = 16;

constexpr bool is_integer_average(DType dtype, ReduceOp op) {
  return op == ReduceOp::avg && dtype <= DType::uint64;
}

/// Bytes per element of a partial result. Until the last step, half types stay float32, and the sum
/// of an integer `avg` has room for any number of ranks.
constexpr std::size_t partial_element_size(DType dtype, ReduceOp op) {
  if (is_integer_average(dtype, op)) {
    return element_size(dtype) < 8 ? 8 : 16;
  }
  return dtype == DType::float16 || dtype == DType::bfloat16 ? sizeof(float) : element_size(dtype);
}

struct Operand {
  const std::byte* data;      ///< Of any alignment.
  bool partial;               ///< The result of an earlier call, not a rank's own values.
  bool is_rewritten = false;  ///< By this core and soon, so its lines are best fetched for writing.
};

/// As `contributors`: more operands will follow, so write a partial result.
inline constexpr int unfinished = 0;

/// Combines `count` elements of 1 to `max_operands` operands into `out` in one pass, in the order
/// `tree(list) = tree(first p) op tree(rest)`, p being the largest power of two below the length.
///
/// Unless `contributors` is `unfinished`, this is the last step: `avg` divides by it and half types
/// are rounded. `out` may be one of the operands if their elements are of one size.
///
/// The bits do not depend on the calling thread's floating-point mode, which is left as it was.
class ReduceKernel {
 public:
  using Loop = void (*)(std::span<const Operand> operands, std::byte* out, std::size_t count,
                        int contributors);

  constexpr ReduceKernel(Loop loop = nullptr) : loop_(loop) {}

  void operator()(std::span<const Operand> operands, std::byte* out, std::size_t count,
                  int contributors) const {
    const StandardFloatMode mode;
    loop_(operands, out, count, contributors);
  }
  explicit operator bool() const { return loop_ != nullptr; }
  friend bool operator==(ReduceKernel, ReduceKernel) = default;

 private:
  Loop loop_;
};

/// The kernel for the best instruction set of this machine, or null if `dtype` has no such `op`.
ReduceKernel find_reduce_kernel(DType dtype, ReduceOp op) noexcept;

}  // namespace hocket::detail
