#include "tensor/strided_copy.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

namespace hocket::detail {

namespace {

// Runs per side of a tile. Rows a power of two apart compete for the same few cache ways, so a
// tile must be small.
constexpr std::size_t tile_side = 16;

std::ptrdiff_t source_offset(std::size_t index, CopyAxis axis) {
  return static_cast<std::ptrdiff_t>(index * axis.from_stride);
}

bool is_finer_at_source(CopyAxis a, CopyAxis b) {
  return std::abs(source_offset(1, a)) < std::abs(source_offset(1, b));
}

/// `fixed_bytes` is `run_bytes` where that is a size which compiles to one move, otherwise 0.
template <std::size_t fixed_bytes>
void copy_plane(std::byte* to, const std::byte* from, CopyAxis rows, CopyAxis columns,
                std::size_t run_bytes) {
  for (std::size_t row = 0; row < rows.size; ++row) {
    std::byte* target = to + row * rows.to_stride;
    const std::byte* source = from + source_offset(row, rows);
#pragma GCC unroll 4
    for (std::size_t column = 0; column < columns.size; ++column) {
      std::memcpy(target + column * columns.to_stride, source + source_offset(column, columns),
                  fixed_bytes != 0 ? fixed_bytes : run_bytes);
    }
  }
}

using PlaneCopier = decltype(&copy_plane<0>);

PlaneCopier plane_copier(std::size_t run_bytes) {
  switch (run_bytes) {
    case 1:
      return copy_plane<1>;
    case 2:
      return copy_plane<2>;
    case 4:
      return copy_plane<4>;
    case 8:
      return copy_plane<8>;
    case 16:
      return copy_plane<16>;
    default:
      return copy_plane<0>;
  }
}

/// Transposes tile by tile, so that both sides use the whole of each cache line that they fetch.
void copy_tiles(std::byte* to, const std::byte* from, CopyAxis rows, CopyAxis columns,
                std::size_t run_bytes) {
  const PlaneCopier copy = plane_copier(run_bytes);
  const std::size_t height = std::max(tile_side, 256 / run_bytes);
  for (std::size_t row = 0; row < rows.size; row += height) {
    for (std::size_t column = 0; column < columns.size; column += tile_side) {
      copy(to + row * rows.to_stride + column * columns.to_stride,
           from + source_offset(row, rows) + source_offset(column, columns),
           {std::min(height, rows.size - row), rows.to_stride, rows.from_stride},
           {std::min(tile_side, columns.size - column), columns.to_stride, columns.from_stride},
           run_bytes);
    }
  }
}

void copy_nested(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                 std::size_t run_bytes) {
  const CopyAxis outer = axes.front();
  if (axes.size() == 1) {
    plane_copier(run_bytes)(to, from, {1, 0, 0}, outer, run_bytes);
  } else if (axes.size() > 2) {
    for (std::size_t index = 0; index < outer.size; ++index) {
      copy_nested(to + index * outer.to_stride, from + source_offset(index, outer), axes.subspan(1),
                  run_bytes);
    }
  } else if (is_finer_at_source(outer, axes[1])) {
    copy_tiles(to, from, outer, axes[1], run_bytes);
  } else {
    plane_copier(run_bytes)(to, from, outer, axes[1], run_bytes);
  }
}

}  // namespace

CopyShape plan_copy(const Tensor& to, const Tensor& from) {
  const std::size_t item = to.element_size();
  std::vector<CopyAxis> axes;
  for (std::size_t dim = 0; dim < to.sizes().size(); ++dim) {
    if (to.sizes()[dim] > 1) {
      axes.push_back({static_cast<std::size_t>(to.sizes()[dim]),
                      static_cast<std::size_t>(to.strides()[dim]) * item,
                      static_cast<std::size_t>(from.strides()[dim]) * item});
    }
  }
  return plan_copy(std::move(axes), item);
}

CopyShape plan_copy(std::vector<CopyAxis> axes, std::size_t item_bytes) {
  std::sort(axes.begin(), axes.end(),
            [](CopyAxis a, CopyAxis b) { return a.to_stride > b.to_stride; });
  axes.push_back({item_bytes, 1, 1});  // The bytes of one element, which grow into the run.

  CopyShape shape{};
  for (CopyAxis axis : axes) {
    if (!shape.axes.empty() && shape.axes.back().to_stride == axis.size * axis.to_stride &&
        shape.axes.back().from_stride == axis.size * axis.from_stride) {
      axis.size *= shape.axes.back().size;
      shape.axes.pop_back();
    }
    shape.axes.push_back(axis);
  }
  shape.run_bytes = shape.axes.back().size;
  shape.axes.pop_back();
  return shape;
}

void copy_on_host(std::byte* to, const std::byte* from, const CopyShape& shape) {
  if (shape.axes.empty()) {
    std::memcpy(to, from, shape.run_bytes);
    return;
  }
  // The two innermost loops should be the destination's finest axis and the source's.
  std::vector<CopyAxis> axes = shape.axes;
  const auto finest = std::min_element(axes.begin(), axes.end(), is_finer_at_source);
  if (finest != axes.end() - 1) {
    std::rotate(finest, finest + 1, axes.end() - 1);
  }
  copy_nested(to, from, axes, shape.run_bytes);
}

}  // namespace hocket::detail
