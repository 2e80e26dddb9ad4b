#pragma once

#include <ATen/core/Tensor.h>

#include <hocket/reduce_op.hpp>
#include <torch/csrc/distributed/c10d/Types.hpp>

namespace hocket::pytorch {

/// A torch ReduceOp as one of hocket's. PREMUL_SUM is a sum of tensors that are scaled first.
class Reduction {
 public:
  explicit Reduction(const c10d::ReduceOp& op);

  [[nodiscard]] ReduceOp op() const { return op_; }
  /// What to reduce in the stead of an input: a scaled copy, or itself if there is no factor.
  [[nodiscard]] at::Tensor scaled(const at::Tensor& input) const;
  /// The same for a tensor that the result will overwrite, which needs no copy.
  [[nodiscard]] at::Tensor scaled_in_place(const at::Tensor& data) const;

 private:
  [[nodiscard]] at::Tensor factor_for(const at::Tensor& tensor) const;

  ReduceOp op_;
  at::Tensor factor_;
};

}  // namespace hocket::pytorch
