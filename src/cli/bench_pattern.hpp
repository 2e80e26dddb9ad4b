#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "hocket/reduce_op.hpp"
#include "hocket/tensor.hpp"

namespace hocket::cli {

/// An endless sequence of elements, with which results are checked. It shares no code with the
/// library's kernels.
class Pattern {
 public:
  /// What `rank` gives to an operation that only moves data.
  static Pattern to_move(DType dtype, int rank);
  /// What `rank` gives to a reduction: numbers whose sum or product every dtype holds exactly.
  static Pattern to_reduce(DType dtype, ReduceOp op, int rank, int ranks);
  /// What that reduction must give.
  static Pattern reduced(DType dtype, ReduceOp op, int ranks);

  /// Both take contiguous tensors on the CPU.
  void fill(const Tensor& tensor) const;
  /// Compares `tensor` with the sequence from element `start` on.
  [[nodiscard]] std::int64_t count_wrong(const Tensor& tensor, std::int64_t start) const;

 private:
  Pattern(DType dtype, const std::function<double(std::size_t)>& number_at);
  [[nodiscard]] bool is_near(const std::byte* found, const std::byte* expected) const;

  DType dtype_;
  std::vector<std::byte> period_;
  bool is_rounded_ = false;  // An average may be rounded differently by a vendor's channel.
};

}  // namespace hocket::cli
