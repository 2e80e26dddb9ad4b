// Arithmetic on sizes and strides. Everything is checked for overflow when a tensor is made, so
// that code which walks one need not check again.

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "tensor/access.hpp"
#include "tensor/impl.hpp"

namespace hocket::detail {

namespace {

void check_strides(const TensorImpl& impl) {
  if (impl.strides.size() != impl.sizes.size() ||
      std::any_of(impl.strides.begin(), impl.strides.end(), [](auto step) { return step < 0; })) {
    refuse("strides are {}; expected one for each of the sizes {}, and none negative",
           describe_sizes(impl.strides), describe_sizes(impl.sizes));
  }
  const auto item = static_cast<std::int64_t>(element_size(impl.dtype));
  std::int64_t extent = item;
  for (std::size_t dim = 0; dim < impl.sizes.size(); ++dim) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(impl.strides[dim], item, &reach) ||
        __builtin_mul_overflow(reach, std::max<std::int64_t>(impl.sizes[dim] - 1, 0), &reach) ||
        __builtin_add_overflow(extent, reach, &extent)) {
      refuse("strides {} with sizes {} overflow; expected them to span less than 2^63 bytes",
             describe_sizes(impl.strides), describe_sizes(impl.sizes));
    }
  }
}

bool is_row_major(const Sizes& sizes, const Sizes& strides) {
  std::int64_t expected = 1;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    if (sizes[dim] != 1 && strides[dim] != expected) {
      return false;
    }
    expected *= sizes[dim];
  }
  return true;
}

}  // namespace

std::size_t checked_nbytes(const Sizes& sizes, DType dtype) {
  if (static_cast<std::size_t>(dtype) >= dtype_table.size()) {
    refuse("dtype is {}; expected one of DType's enumerators", static_cast<int>(dtype));
  }
  auto bytes = static_cast<std::int64_t>(element_size(dtype));
  bool empty = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) {
      refuse("sizes are {}; expected none to be negative", describe_sizes(sizes));
    }
    // A zero must not hide an overflow among the other sizes, which the strides would repeat.
    empty = empty || size == 0;
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      refuse("sizes {} of {} overflow; expected less than 2^63 bytes", describe_sizes(sizes),
             to_string(dtype));
    }
  }
  return empty ? 0 : static_cast<std::size_t>(bytes);
}

Sizes contiguous_strides(const Sizes& sizes) {
  Sizes strides(sizes.size());
  std::int64_t step = 1;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = step;
    step *= std::max<std::int64_t>(sizes[dim], 1);
  }
  return strides;
}

Tensor make_strided(TensorImpl impl) {
  const std::size_t bytes = checked_nbytes(impl.sizes, impl.dtype);
  check_strides(impl);
  if (impl.data == nullptr && bytes != 0) {
    refuse("pointer is null; expected memory for sizes {}", describe_sizes(impl.sizes));
  }
  impl.numel = static_cast<std::int64_t>(bytes / element_size(impl.dtype));
  impl.contiguous = bytes == 0 || is_row_major(impl.sizes, impl.strides);
  impl.dims = Dims(impl.sizes);
  return TensorAccess::wrap(std::move(impl));
}

std::size_t extent_in_bytes(const Tensor& tensor) noexcept {
  const TensorImpl& impl = TensorAccess::impl(tensor);
  if (impl.contiguous) {
    return tensor.nbytes();
  }
  std::int64_t last = 0;
  for (std::size_t dim = 0; dim < impl.strides.size(); ++dim) {
    last += (impl.sizes[dim] - 1) * impl.strides[dim];
  }
  return static_cast<std::size_t>(last + 1) * tensor.element_size();
}

std::size_t checked_dim(const Tensor& tensor, std::int64_t dim, std::string_view operation) {
  const std::int64_t dims = tensor.dim();
  if (dims == 0) {
    refuse("{}: the tensor has no dimensions; expected at least one", operation);
  }
  if (dim < -dims || dim >= dims) {
    refuse("{}: dim is {}; expected {} to {} for sizes {}", operation, dim, -dims, dims - 1,
           describe_sizes(tensor.sizes()));
  }
  return static_cast<std::size_t>(dim < 0 ? dim + dims : dim);
}

std::string describe_sizes(const Sizes& sizes) {
  std::string text;
  for (const std::int64_t size : sizes) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  }
  return fmt::format("[{}]", text);
}

}  // namespace hocket::detail
