#include <cstring>

#include "base/errors.hpp"
#include "hocket/tensor.hpp"
#include "tensor/access.hpp"
#include "tensor/gpu.hpp"
#include "tensor/impl.hpp"
#include "tensor/storage.hpp"
#include "tensor/strided_copy.hpp"

namespace hocket {

namespace detail {
namespace {

/// Between tensors of the same sizes and dtype that share no byte.
void copy_disjoint(const Tensor& to, const Tensor& from) {
  if (to.numel() == 0) {
    return;
  }
  if (is_on_gpu(to) || is_on_gpu(from)) {
    copy_with_gpu(to, from);
  } else if (to.is_contiguous() && from.is_contiguous()) {
    std::memcpy(to.data_ptr(), from.data_ptr(), to.nbytes());
  } else {
    copy_on_host(TensorAccess::impl(to).data, TensorAccess::impl(from).data, plan_copy(to, from));
  }
}

Tensor copy_to_new_storage(const Tensor& source, Device device) {
  if (source.layout() == Layout::sparse_coo) {
    return make_sparse(copy_to_new_storage(source.indices(), device),
                       copy_to_new_storage(source.values(), device), source.sizes());
  }
  Tensor copy = Tensor::empty(source.sizes(), source.dtype(), device);
  copy_disjoint(copy, source);
  return copy;
}

}  // namespace
}  // namespace detail

Tensor Tensor::contiguous() const {
  detail::require_dense(*this, "contiguous");
  return is_contiguous() ? *this : clone();
}

Tensor Tensor::clone() const { return detail::copy_to_new_storage(*this, device()); }

Tensor Tensor::to(Device device) const {
  device = detail::resolve_device(device);
  return device == this->device() ? *this : detail::copy_to_new_storage(*this, device);
}

const Tensor& Tensor::copy_(const Tensor& source) const {
  detail::require_dense(*this, "copy_");
  detail::require_dense(source, "copy_");
  if (source.dtype() != dtype() || source.sizes() != sizes()) {
    detail::refuse("copy_: source is {}; expected the dtype and sizes of the destination, {}",
                   detail::describe_tensor(source), detail::describe_tensor(*this));
  }
  if (detail::TensorAccess::is_read_only(*this)) {
    detail::refuse("copy_: the destination is read-only");
  }
  if (detail::overlaps_itself(*this)) {
    detail::refuse(
        "copy_: the destination overlaps itself (sizes {}, strides {}); expected an address for "
        "each element",
        detail::describe_sizes(sizes()), detail::describe_sizes(strides()));
  }
  if (!detail::overlap(*this, source)) {
    detail::copy_disjoint(*this, source);
  } else if (data_ptr() != source.data_ptr() || strides() != source.strides()) {
    detail::copy_disjoint(*this, source.clone());
  }
  return *this;
}

bool equal(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.layout() != b.layout() || a.sizes() != b.sizes()) {
    return false;
  }
  if (a.layout() == Layout::sparse_coo) {
    return equal(a.indices(), b.indices()) && equal(a.values(), b.values());
  }
  return a.numel() == 0 || std::memcmp(a.to({}).contiguous().data_ptr(),
                                       b.to({}).contiguous().data_ptr(), a.nbytes()) == 0;
}

}  // namespace hocket
