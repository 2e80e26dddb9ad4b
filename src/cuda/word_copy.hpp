#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/copy_shape.hpp"

// The arithmetic of the copy kernel, kept apart so that it also runs on machines without a GPU.

#ifdef __CUDACC__
#define HOCKET_HOST_AND_DEVICE __host__ __device__
#else
#define HOCKET_HOST_AND_DEVICE
#endif

namespace hocket::detail {

struct WordOffsets {
  std::size_t to;
  std::size_t from;
};

/// A strided copy cut into numbered words, one for each GPU thread to move. Plain data, since it is
/// a kernel's argument.
struct WordCopy {
  std::size_t word_bytes;  ///< The widest of 1, 2, 4, 8 and 16 to which every word is aligned.
  std::size_t word_count;
  std::size_t axis_count;
  CopyAxis axes[64];  ///< Innermost first.

  [[nodiscard]] HOCKET_HOST_AND_DEVICE WordOffsets locate(std::size_t word) const {
    WordOffsets offsets{0, 0};
    for (std::size_t axis = 0; axis < axis_count; ++axis) {
      // Division is slow on a GPU, and the outermost axis needs none.
      const std::size_t outer = axis + 1 < axis_count ? word / axes[axis].size : 0;
      const std::size_t index = word - outer * axes[axis].size;
      offsets.to += index * axes[axis].to_stride;
      offsets.from += index * axes[axis].from_stride;
      word = outer;
    }
    return offsets;
  }
};

inline WordCopy cut_into_words(const void* to, const void* from, const CopyShape& shape) {
  std::size_t bits = 16U | shape.run_bytes | reinterpret_cast<std::uintptr_t>(to) |
                     reinterpret_cast<std::uintptr_t>(from);
  for (const CopyAxis& axis : shape.axes) {
    bits |= axis.to_stride | axis.from_stride;
  }
  WordCopy copy{};
  copy.word_bytes = bits & (~bits + 1);
  copy.word_count = shape.run_bytes / copy.word_bytes;
  if (copy.word_count > 1) {
    copy.axes[copy.axis_count++] = {copy.word_count, copy.word_bytes, copy.word_bytes};
  }
  for (std::size_t axis = shape.axes.size(); axis-- > 0;) {
    copy.axes[copy.axis_count++] = shape.axes[axis];
    copy.word_count *= shape.axes[axis].size;
  }
  return copy;
}

}  // namespace hocket::detail
