#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hocket/tensor.hpp"

namespace hocket::detail {

/// Where some items lie, in their order. It owns nothing, and takes strides that a Tensor cannot.
struct Footprint {
  struct Axis {
    std::int64_t size;    ///< At least 2.
    std::int64_t stride;  ///< In bytes, of either sign.
  };
  /// Adjacent bytes of an item.
  struct Field {
    std::uint32_t offset;
    std::uint32_t bytes;
  };

  static Footprint of(const Tensor& tensor);

  /// The lowest address, and the one after the highest.
  [[nodiscard]] std::byte* begin() const;
  [[nodiscard]] HOCKET_API std::byte* end() const;
  [[nodiscard]] std::size_t packed_bytes() const;

  // For host memory.
  void pack(std::byte* packed) const;
  /// Writes only the fields.
  void unpack(const std::byte* packed) const;

  std::byte* data = nullptr;   ///< Of the first item.
  std::size_t item_bytes = 0;  ///< Zero if there are no items.
  Device device;
  std::vector<Axis> axes;
  std::vector<Field> fields;  ///< Empty if they fill the item.
};

/// Whether two of the items share a byte. Exact.
bool overlaps_itself(const Footprint& items);

/// Whether an item of `a` shares a byte with one of `b`. Exact, so two columns of one matrix do not
/// overlap.
bool overlap(const Footprint& a, const Footprint& b);

}  // namespace hocket::detail
