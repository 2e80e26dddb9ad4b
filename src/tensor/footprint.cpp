#include "tensor/footprint.hpp"

#include <algorithm>
#include <utility>

#include "tensor/strided_copy.hpp"

namespace hocket::detail {

namespace {

/// From the items to their packed form.
std::vector<CopyAxis> axes_of_packing(const Footprint& items) {
  std::vector<CopyAxis> axes;
  std::size_t step = items.item_bytes;
  // NOLINTNEXTLINE(modernize-loop-convert): clang before 16 cannot compile libstdc++'s views.
  for (auto axis = items.axes.rbegin(); axis != items.axes.rend(); ++axis) {
    const auto size = static_cast<std::size_t>(axis->size);
    axes.push_back(
        {size, std::exchange(step, step * size), static_cast<std::size_t>(axis->stride)});
  }
  return axes;
}

}  // namespace

Footprint Footprint::of(const Tensor& tensor) {
  Footprint items{static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes(), tensor.device()};
  for (std::size_t dim = 0; !tensor.is_contiguous() && dim < tensor.sizes().size(); ++dim) {
    items.item_bytes = tensor.element_size();
    if (tensor.sizes()[dim] > 1) {
      items.axes.push_back({tensor.sizes()[dim],
                            tensor.strides()[dim] * static_cast<std::int64_t>(items.item_bytes)});
    }
  }
  return items;
}

std::byte* Footprint::begin() const {
  std::byte* lowest = data;
  for (const auto [size, stride] : axes) {
    lowest += (size - 1) * std::min<std::int64_t>(stride, 0);
  }
  return lowest;
}

std::byte* Footprint::end() const {
  std::byte* highest = data + item_bytes;
  for (const auto [size, stride] : axes) {
    highest += (size - 1) * std::max<std::int64_t>(stride, 0);
  }
  return highest;
}

std::size_t Footprint::packed_bytes() const {
  std::size_t bytes = item_bytes;
  for (const Axis& axis : axes) {
    bytes *= axis.size;
  }
  return bytes;
}

void Footprint::pack(std::byte* packed) const {
  copy_on_host(packed, data, plan_copy(axes_of_packing(*this), item_bytes));
}

void Footprint::unpack(const std::byte* packed) const {
  // A copy goes up through its destination, so it starts a reversed axis from the far end.
  std::vector<CopyAxis> loops = axes_of_packing(*this);
  for (CopyAxis& loop : loops) {
    std::swap(loop.to_stride, loop.from_stride);
    if (static_cast<std::ptrdiff_t>(loop.to_stride) < 0) {
      packed += (loop.size - 1) * loop.from_stride;
      loop = {loop.size, -loop.to_stride, -loop.from_stride};
    }
  }
  if (fields.empty()) {
    copy_on_host(begin(), packed, plan_copy(loops, item_bytes));
  }
  for (const auto [offset, bytes] : fields) {
    copy_on_host(begin() + offset, packed + offset, plan_copy(loops, bytes));
  }
}

}  // namespace hocket::detail
