#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "hocket/tensor.hpp"
#include "tensor/footprint.hpp"

namespace hocket::detail {

/// Another language's array, as an argument of the form `view`. The call borrows its memory.
struct View {
  std::byte* data = nullptr;
  std::span<const std::int64_t> sizes;
  const std::int64_t* strides = nullptr;  ///< Of either sign. Null if it is contiguous.
  std::int64_t stride_bytes = 1;          ///< The unit of `strides`.
  DType dtype = DType::uint8;
  // As in a signature.
  std::uint32_t struct_bytes = 0;
  std::uint32_t layout = 0;
  std::span<const Footprint::Field> fields;  ///< What a call may write of a struct, unless all.
  Device device;
  bool is_read_only = false;

  [[nodiscard]] std::size_t item_bytes() const {
    return struct_bytes > 0 ? struct_bytes : element_size(dtype);
  }
  /// Of items.
  [[nodiscard]] std::size_t count() const {
    std::size_t product = 1;
    for (const std::int64_t size : sizes) {
      product *= size;
    }
    return product;
  }
  [[nodiscard]] bool is_contiguous() const {
    auto expected = static_cast<std::int64_t>(item_bytes());
    for (std::size_t dim = sizes.size(); strides != nullptr && dim-- > 0; expected *= sizes[dim]) {
      if (sizes[dim] != 1 && strides[dim] * stride_bytes != expected) {
        return count() == 0;
      }
    }
    return true;
  }
  [[nodiscard]] HOCKET_API Footprint footprint() const;
  /// The same memory, or a copy if it is the host's and a Tensor cannot have its strides.
  [[nodiscard]] HOCKET_API Tensor to_tensor() const;
};

}  // namespace hocket::detail
