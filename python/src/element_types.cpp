#include "element_types.hpp"

#include <array>
#include <bit>
#include <string>
#include <utility>

namespace hocket::python {

namespace {

/// The one of `first` and the next few dtypes that has `bytes`.
std::optional<DType> sized(DType first, DType last, std::size_t bytes) {
  for (auto index = static_cast<int>(first); index <= static_cast<int>(last); ++index) {
    if (element_size(static_cast<DType>(index)) == bytes) {
      return static_cast<DType>(index);
    }
  }
  return std::nullopt;
}

std::optional<DType> float_of(std::size_t bytes) {
  return bytes == 2 ? DType::float16 : sized(DType::float32, DType::float64, bytes);
}

std::optional<DType> dtype_of(DLDataType type) {
  const std::size_t bytes = type.lanes == 1 && type.bits % 8 == 0 ? type.bits / 8 : 0;
  switch (type.code) {
    case kDLInt:
      return sized(DType::int8, DType::int64, bytes);
    case kDLUInt:
      return sized(DType::uint8, DType::uint64, bytes);
    case kDLFloat:
      return float_of(bytes);
    case kDLBfloat:
      return sized(DType::bfloat16, DType::bfloat16, bytes);
    case kDLComplex:
      return sized(DType::complex64, DType::complex128, bytes);
    case kDLBool:
      return sized(DType::boolean, DType::boolean, bytes);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<DType> dtype_of_format(std::string_view format, std::size_t item_bytes) {
  static_assert(std::endian::native == std::endian::little);
  if (format.size() > 1 &&
      std::string_view("@=<^").find(format.front()) != std::string_view::npos) {
    format.remove_prefix(1);
  }
  if (format == "Zf" || format == "Zd") {
    return sized(DType::complex64, DType::complex128, item_bytes);
  }
  switch (format.size() == 1 ? format.front() : 0) {
    case 'e':
    case 'f':
    case 'd':
      return float_of(item_bytes);
    case 'b':
    case 'h':
    case 'i':
    case 'l':
    case 'q':
    case 'n':
      return sized(DType::int8, DType::int64, item_bytes);
    case 'c':
    case 'B':  // Also what ctypes calls its unions and packed structs.
      return sized(DType::uint8, DType::uint8, item_bytes);
    case 'H':
    case 'I':
    case 'L':
    case 'Q':
    case 'N':
      return sized(DType::uint8, DType::uint64, item_bytes);
    case '?':
      return DType::boolean;
    case 'F':
    case 'D':
      return sized(DType::complex64, DType::complex128, item_bytes);
    default:
      return std::nullopt;
  }
}

const char* format_of(DType dtype) {
  // In the order of DType.
  constexpr std::array<const char*, detail::dtype_table.size()> formats{
      "?", "b", "h", "i", "l", "B", "H", "I", "L", "e", nullptr, "f", "d", "Zf", "Zd"};
  return formats.at(static_cast<std::size_t>(dtype));
}

ItemType item_type_of(detail::Describer describer, std::string_view text, std::size_t bytes) {
  for (const auto& [name, dtype] :
       {std::pair("bfloat16", DType::bfloat16), std::pair("float8_e4m3fn", DType::float8_e4m3),
        std::pair("float8_e5m2", DType::float8_e5m2)}) {
    if (text == name) {
      return {dtype};
    }
  }
  return {DType::uint8, static_cast<std::uint32_t>(bytes), detail::layout_of(describer, text)};
}

std::optional<ItemType> item_type_of(DLDataType type) {
  if (const std::optional<DType> dtype = dtype_of(type)) [[likely]] {
    return ItemType{*dtype};
  }
  const std::size_t index = type.code - std::size_t{kDLFloat8_e3m4};
  if (index >= detail::small_float_names.size() || type.bits * type.lanes != 8) {
    return std::nullopt;
  }
  const std::string name(detail::small_float_names[index]);
  return item_type_of(detail::Describer::dtype,
                      type.lanes > 1 ? name + "_x" + std::to_string(type.lanes) : name, 1);
}

}  // namespace hocket::python
