#include "reduction.hpp"

#include <ATen/ATen.h>

#include "errors.hpp"

namespace hocket::pytorch {

namespace {

ReduceOp from_torch(c10d::ReduceOp::RedOpType op) {
  switch (op) {
    case c10d::ReduceOp::SUM:
    case c10d::ReduceOp::PREMUL_SUM:
      return ReduceOp::sum;
    case c10d::ReduceOp::AVG:
      return ReduceOp::avg;
    case c10d::ReduceOp::PRODUCT:
      return ReduceOp::product;
    case c10d::ReduceOp::MIN:
      return ReduceOp::min;
    case c10d::ReduceOp::MAX:
      return ReduceOp::max;
    case c10d::ReduceOp::BAND:
      return ReduceOp::bit_and;
    case c10d::ReduceOp::BOR:
      return ReduceOp::bit_or;
    case c10d::ReduceOp::BXOR:
      return ReduceOp::bit_xor;
    default:
      refuse("`op` is ", static_cast<int>(op), ", expected a ReduceOp such as ReduceOp.SUM");
  }
}

}  // namespace

Reduction::Reduction(const c10d::ReduceOp& op) : op_(from_torch(op.op_)) {
  if (op.op_ != c10d::ReduceOp::PREMUL_SUM) {
    return;
  }
  const auto* premul = static_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  if (premul == nullptr) {
    refuse("`op` is PREMUL_SUM without a factor");
  }
  factor_ = premul->tensor_factor.defined() ? premul->tensor_factor.detach().reshape({})
                                            : at::scalar_tensor(premul->double_factor, at::kDouble);
}

at::Tensor Reduction::factor_for(const at::Tensor& tensor) const {
  if (at::isIntegralType(tensor.scalar_type(), /*includeBool=*/true)) {
    refuse("`op` is PREMUL_SUM on a tensor of ", tensor.scalar_type(), ", expected floating point");
  }
  return factor_.is_cpu() ? factor_ : factor_.to(tensor.device());
}

at::Tensor Reduction::scaled(const at::Tensor& input) const {
  return factor_.defined() ? scaled_in_place(input.detach().clone(at::MemoryFormat::Contiguous))
                           : input;
}

at::Tensor Reduction::scaled_in_place(const at::Tensor& data) const {
  if (factor_.defined()) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    data.mul_(factor_for(data));
  }
  return data;
}

}  // namespace hocket::pytorch
