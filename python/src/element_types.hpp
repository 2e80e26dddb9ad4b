#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <hocket/dtype.hpp>
#include <optional>
#include <string_view>

#include "call/layout.hpp"

namespace hocket::python {

/// Of a buffer's `struct` format, if it is one number in this machine's byte order.
std::optional<DType> dtype_of_format(std::string_view format, std::size_t item_bytes);
/// Null for a dtype that the buffer protocol lacks.
const char* format_of(DType dtype);

/// As in a signature.
struct ItemType {
  DType dtype = DType::uint8;
  std::uint32_t struct_bytes = 0;
  std::uint32_t layout = 0;
};

/// Of items that have no `struct` format of one number. They are structs, unless `text` names a
/// DType.
ItemType item_type_of(detail::Describer describer, std::string_view text, std::size_t bytes);
std::optional<ItemType> item_type_of(DLDataType type);

}  // namespace hocket::python
