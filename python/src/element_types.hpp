#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <hocket/dtype.hpp>
#include <optional>
#include <string_view>

namespace hocket::python {

/// Of a buffer's `struct` format, if it is one number in this machine's byte order.
std::optional<DType> dtype_of_format(std::string_view format, std::size_t item_bytes);
/// Null for a dtype that the buffer protocol lacks.
const char* format_of(DType dtype);
std::optional<DType> dtype_of(DLDataType type);

}  // namespace hocket::python
