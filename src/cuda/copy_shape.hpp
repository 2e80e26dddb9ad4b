#pragma once

#include <cstddef>
#include <vector>

namespace hocket::detail {

/// One loop of a strided copy. Strides are in bytes.
struct CopyAxis {
  std::size_t size;
  std::size_t to_stride;
  std::size_t from_stride;
};

/// A strided copy at its simplest: nested loops, outermost first, around a run of adjacent bytes.
/// Every axis has a size of 2 or more, so there are fewer than 64.
struct CopyShape {
  std::vector<CopyAxis> axes;
  std::size_t run_bytes;
};

}  // namespace hocket::detail
