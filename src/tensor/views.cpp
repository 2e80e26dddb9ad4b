#include <algorithm>
#include <optional>
#include <utility>

#include "base/errors.hpp"
#include "hocket/tensor.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"

namespace hocket {

namespace detail {
namespace {

/// `sizes` with its -1 worked out, checked to hold as many elements as `tensor`.
Sizes complete_sizes(const Tensor& tensor, const Sizes& sizes, std::string_view operation) {
  require_dense(tensor, operation);
  Sizes result = sizes;
  const auto unknown = std::find(result.begin(), result.end(), -1);
  if (unknown != result.end()) {
    *unknown = 1;
  }
  if (std::any_of(result.begin(), result.end(), [](auto size) { return size < 0; })) {
    refuse("{}: sizes are {}; expected at most one -1 and no other negative size", operation,
           describe_sizes(sizes));
  }
  const std::size_t known = checked_nbytes(result, tensor.dtype());
  if (unknown != result.end() && known != 0 && tensor.nbytes() % known == 0) {
    *unknown = static_cast<std::int64_t>(tensor.nbytes() / known);
  } else if (unknown != result.end() || known != tensor.nbytes()) {
    refuse("{}: sizes are {}; expected sizes that give exactly the {} elements of {}", operation,
           describe_sizes(sizes), tensor.numel(), describe_sizes(tensor.sizes()));
  }
  return result;
}

/// Walks both shapes from the last dimension. Each new dimension is cut from a run of evenly spaced
/// elements, and a run grows only by an old dimension that continues it.
std::optional<Sizes> strides_for_view(const Tensor& tensor, const Sizes& sizes) {
  if (tensor.is_contiguous()) {
    return contiguous_strides(sizes);
  }
  Sizes strides(sizes.size());
  std::size_t old_dim = tensor.sizes().size();
  std::int64_t run_length = 1;
  std::int64_t run_stride = 1;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    while (run_length % sizes[dim] != 0) {
      --old_dim;
      const std::int64_t old_size = tensor.sizes()[old_dim];
      const std::int64_t old_stride = tensor.strides()[old_dim];
      if (run_length == 1) {
        run_stride = old_stride;
      } else if (old_size != 1 && old_stride - run_stride != (run_length - 1) * run_stride) {
        return std::nullopt;
      }
      run_length *= old_size;
    }
    strides[dim] = run_stride;
    run_length /= sizes[dim];
    run_stride *= run_length > 1 ? sizes[dim] : 1;
  }
  return strides;
}

Tensor restrided(const Tensor& tensor, Sizes sizes, Sizes strides) {
  TensorImpl impl = TensorAccess::impl(tensor);
  impl.sizes = std::move(sizes);
  impl.strides = std::move(strides);
  return make_strided(std::move(impl));
}

}  // namespace
}  // namespace detail

Tensor Tensor::view(const detail::Extents& sizes) const {
  Sizes complete = detail::complete_sizes(*this, sizes, "view");
  std::optional<Sizes> steps = detail::strides_for_view(*this, complete);
  if (!steps) {
    detail::refuse(
        "view: sizes {} need a copy of a tensor with sizes {} and strides {}; use reshape",
        detail::describe_sizes(sizes), detail::describe_sizes(this->sizes()),
        detail::describe_sizes(strides()));
  }
  return detail::restrided(*this, std::move(complete), std::move(*steps));
}

Tensor Tensor::reshape(const detail::Extents& sizes) const {
  Sizes complete = detail::complete_sizes(*this, sizes, "reshape");
  std::optional<Sizes> steps = detail::strides_for_view(*this, complete);
  return steps ? detail::restrided(*this, std::move(complete), std::move(*steps))
               : clone().view(complete);
}

Tensor Tensor::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  detail::require_dense(*this, "narrow");
  const std::size_t axis = detail::checked_dim(*this, dim, "narrow");
  const std::int64_t size = sizes()[axis];
  if (start < 0 || length < 0 || length > size - start) {
    detail::refuse(
        "narrow: start is {} and length is {}; expected a range within the {} indices of dim {}",
        start, length, size, dim);
  }
  detail::TensorImpl impl = detail::TensorAccess::impl(*this);
  impl.sizes[axis] = length;
  if (length != 0 && impl.numel != 0) {  // An empty view could otherwise point past the storage.
    impl.data += static_cast<std::size_t>(start * impl.strides[axis]) * element_size();
  }
  return detail::make_strided(std::move(impl));
}

Tensor Tensor::transpose(std::int64_t a, std::int64_t b) const {
  detail::require_dense(*this, "transpose");
  const std::size_t first = detail::checked_dim(*this, a, "transpose");
  const std::size_t second = detail::checked_dim(*this, b, "transpose");
  detail::TensorImpl impl = detail::TensorAccess::impl(*this);
  std::swap(impl.sizes[first], impl.sizes[second]);
  std::swap(impl.strides[first], impl.strides[second]);
  return detail::make_strided(std::move(impl));
}

}  // namespace hocket
