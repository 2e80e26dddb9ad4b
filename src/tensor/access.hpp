#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "hocket/tensor.hpp"

namespace hocket::detail {

/// What the rest of the library may know about a tensor, beyond the public members.
struct TensorAccess {
  /// A contiguous tensor over `data`, which `owner` keeps alive.
  static Tensor adopt(void* data, std::shared_ptr<void> owner, const Sizes& sizes, DType dtype,
                      Device device = {});

  /// Whether the memory is the caller's own (`from_blob`), so that a handle does not keep it alive.
  static bool is_borrowed(const Tensor& tensor) noexcept;

  static bool is_read_only(const Tensor& tensor) noexcept;

  /// For the tensor layer itself.
  static const TensorImpl& impl(const Tensor& tensor) noexcept;
  static Tensor wrap(TensorImpl impl);
};

/// "[2, 3]".
std::string describe_sizes(const Sizes& sizes);

/// "float32 [2, 3] on cpu".
std::string describe_tensor(const Tensor& tensor);

/// `element_size * numel`. Throws `invalid_argument` for a negative size or an overflow.
std::size_t checked_nbytes(const Sizes& sizes, DType dtype);

/// The distance in bytes from `data_ptr()` to the end of the last element; zero when empty.
std::size_t extent_in_bytes(const Tensor& tensor) noexcept;

// As for their footprints.
bool overlaps_itself(const Tensor& tensor);
bool overlap(const Tensor& a, const Tensor& b);

}  // namespace hocket::detail
