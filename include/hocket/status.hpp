#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "hocket/dtype.hpp"

namespace hocket {

/// As the `from` of a receive: take the first message with the right tag from any rank.
inline constexpr int any_source = -1;
/// As the `tag` of a receive: take the oldest message whatever its tag.
inline constexpr int any_tag = std::numeric_limits<int>::min();

/// Which message a receive took, or a probe found. Other operations leave it as it starts. It
/// unpacks as `auto [source, tag]`.
struct Status {
  int source = -1;
  int tag = -1;
  std::size_t size = 0;  ///< In elements, or in structs.
  std::size_t bytes = 0;
  DType dtype = DType::uint8;  ///< `uint8` for structs.

  template <std::size_t index>
  [[nodiscard]] int get() const {
    return index == 0 ? source : tag;
  }
};

/// A message that is set aside for one receive on the communicator that found it.
struct Claimed {
  Status status;
  std::uint64_t ticket = 0;
};

}  // namespace hocket

template <>
struct std::tuple_size<hocket::Status> : std::integral_constant<std::size_t, 2> {};

template <std::size_t index>
struct std::tuple_element<index, hocket::Status> : std::type_identity<int> {};
