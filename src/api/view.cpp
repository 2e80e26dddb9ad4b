#include "api/view.hpp"

#include <algorithm>

namespace hocket::detail {

Footprint View::footprint() const {
  const bool is_one_run = is_contiguous() && fields.empty();
  if (is_one_run || count() == 0) {
    return {data, count() * item_bytes(), device};
  }
  Footprint items{data, item_bytes(), device, {}, {fields.begin(), fields.end()}};
  if (strides == nullptr && count() > 1) {
    items.axes = {{static_cast<std::int64_t>(count()), static_cast<std::int64_t>(item_bytes())}};
  }
  for (std::size_t dim = 0; strides != nullptr && dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1) {
      items.axes.push_back({sizes[dim], strides[dim] * stride_bytes});
    }
  }
  return items;
}

Tensor View::to_tensor() const {
  const Sizes extents(sizes.begin(), sizes.end());
  if (is_contiguous()) {
    return Tensor::from_blob(data, extents, dtype, device);
  }
  const auto item = static_cast<std::int64_t>(item_bytes());
  Sizes steps;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    const std::int64_t bytes = sizes[dim] > 1 ? strides[dim] * stride_bytes : 0;
    steps.push_back(bytes % item == 0 ? bytes / item : -1);
  }
  if (device != Device() || std::ranges::min(steps) >= 0) {
    return Tensor::from_blob(data, extents, steps, dtype, device);
  }
  Tensor copy = Tensor::empty(extents, dtype);
  footprint().pack(static_cast<std::byte*>(copy.data_ptr()));
  return copy;
}

}  // namespace hocket::detail
