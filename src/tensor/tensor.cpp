#include "hocket/tensor.hpp"

#include <utility>

#include "base/errors.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"
#include "tensor/storage.hpp"

namespace hocket {

using detail::TensorAccess;
using detail::TensorImpl;

namespace detail {

namespace {

// Stands in for a null handle, which makes a moved-from tensor an ordinary empty one. Never
// destroyed, because handles may be static themselves.
[[gnu::noinline]] const TensorImpl& default_impl() {
  static const auto* const impl = new TensorImpl{.sizes = {0}, .strides = {1}};
  return *impl;
}

}  // namespace

const TensorImpl& TensorAccess::impl(const Tensor& tensor) noexcept {
  return tensor.impl_ ? *tensor.impl_ : default_impl();
}

Tensor TensorAccess::wrap(TensorImpl impl) {
  return Tensor(std::make_shared<const TensorImpl>(std::move(impl)));
}

Tensor TensorAccess::adopt(void* data, std::shared_ptr<void> owner, const Sizes& sizes, DType dtype,
                           Device device) {
  checked_nbytes(sizes, dtype);
  return make_strided({.data = static_cast<std::byte*>(data),
                       .dtype = dtype,
                       .device = resolve_device(device),
                       .sizes = sizes,
                       .strides = contiguous_strides(sizes),
                       .owner = std::move(owner)});
}

bool TensorAccess::is_borrowed(const Tensor& tensor) noexcept { return impl(tensor).borrowed; }

bool TensorAccess::is_read_only(const Tensor& tensor) noexcept { return impl(tensor).read_only; }

void require_dense(const Tensor& tensor, std::string_view operation) {
  if (tensor.layout() != Layout::strided) {
    refuse(
        "{}: the tensor is sparse_coo; expected a strided one, such as its values() or to_dense()",
        operation);
  }
}

std::string describe_tensor(const Tensor& tensor) {
  return fmt::format("{}{} {} on {}", tensor.layout() == Layout::strided ? "" : "sparse ",
                     to_string(tensor.dtype()), describe_sizes(tensor.sizes()),
                     to_string(tensor.device()));
}

}  // namespace detail

Tensor::Tensor() = default;

Tensor::Tensor(std::shared_ptr<const TensorImpl> impl) noexcept : impl_(std::move(impl)) {}

Tensor Tensor::empty(const detail::Extents& sizes, DType dtype, Device device) {
  const std::size_t bytes = detail::checked_nbytes(sizes, dtype);
  device = detail::resolve_device(device);
  std::shared_ptr<void> storage = detail::allocate_storage(bytes, device);
  void* data = storage.get();
  return TensorAccess::adopt(data, std::move(storage), sizes, dtype, device);
}

Tensor Tensor::zeros(const detail::Extents& sizes, DType dtype, Device device) {
  Tensor tensor = empty(sizes, dtype, device);
  detail::fill_with_zeros(tensor.data_ptr(), tensor.nbytes(), tensor.device());
  return tensor;
}

Tensor Tensor::from_blob(void* pointer, const detail::Extents& sizes, DType dtype, Device device) {
  detail::checked_nbytes(sizes, dtype);
  return from_blob(pointer, sizes, detail::contiguous_strides(sizes), dtype, device);
}

Tensor Tensor::from_blob(void* pointer, const detail::Extents& sizes,
                         const detail::Extents& strides, DType dtype, Device device) {
  return detail::make_strided({.data = static_cast<std::byte*>(pointer),
                               .dtype = dtype,
                               .borrowed = true,
                               .device = detail::resolve_device(device),
                               .sizes = sizes,
                               .strides = strides});
}

Tensor Tensor::read_only() const {
  TensorImpl impl = TensorAccess::impl(*this);
  impl.read_only = true;
  return TensorAccess::wrap(std::move(impl));
}

std::int64_t Tensor::dim() const noexcept { return static_cast<std::int64_t>(sizes().size()); }
const Sizes& Tensor::sizes() const noexcept { return TensorAccess::impl(*this).sizes; }
const Sizes& Tensor::strides() const noexcept { return TensorAccess::impl(*this).strides; }
DType Tensor::dtype() const noexcept { return TensorAccess::impl(*this).dtype; }
Device Tensor::device() const noexcept { return TensorAccess::impl(*this).device; }
Layout Tensor::layout() const noexcept { return TensorAccess::impl(*this).layout; }
std::int64_t Tensor::numel() const noexcept { return TensorAccess::impl(*this).numel; }
std::size_t Tensor::element_size() const noexcept { return hocket::element_size(dtype()); }
bool Tensor::is_contiguous() const noexcept { return TensorAccess::impl(*this).contiguous; }

std::size_t Tensor::nbytes() const noexcept {
  return static_cast<std::size_t>(numel()) * element_size();
}

void* Tensor::data_ptr() const {
  detail::require_dense(*this, "data_ptr");
  return TensorAccess::impl(*this).data;
}

void* Tensor::checked_data_ptr(DType requested) const {
  if (requested != dtype()) {
    detail::refuse("data_ptr: T is {}; expected the tensor's dtype, {}", to_string(requested),
                   to_string(dtype()));
  }
  return data_ptr();
}

}  // namespace hocket
