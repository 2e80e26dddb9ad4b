// The text forms of dtypes, devices, layouts and reductions.

#include <array>
#include <limits>
#include <ostream>
#include <span>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "hocket/device.hpp"
#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

namespace hocket {

namespace {

using Names = std::span<const std::string_view>;

struct Alias {
  std::string_view typed;
  std::string_view name;
};

constexpr auto dtype_names = [] {
  std::array<std::string_view, detail::dtype_table.size()> names;
  for (std::size_t index = 0; index < names.size(); ++index) {
    names[index] = detail::dtype_table[index].name;
  }
  return names;
}();
constexpr auto dtype_aliases = std::to_array<Alias>({
    {"bool", "boolean"},
    {"byte", "uint8"},
    {"short", "int16"},
    {"int", "int32"},
    {"long", "int64"},
    {"half", "float16"},
    {"fp16", "float16"},
    {"f16", "float16"},
    {"bf16", "bfloat16"},
    {"float", "float32"},
    {"fp32", "float32"},
    {"f32", "float32"},
    {"double", "float64"},
    {"fp64", "float64"},
    {"f64", "float64"},
    {"cfloat", "complex64"},
    {"cdouble", "complex128"},
    {"float8_e4m3fn", "float8_e4m3"},
});

constexpr std::array<std::string_view, 8> reduce_op_names{"sum", "product", "min",    "max",
                                                          "avg", "bit_and", "bit_or", "bit_xor"};
constexpr auto reduce_op_aliases = std::to_array<Alias>({
    {"prod", "product"},
    {"mean", "avg"},
    {"average", "avg"},
    {"band", "bit_and"},
    {"bor", "bit_or"},
    {"bxor", "bit_xor"},
});

constexpr std::array<std::string_view, 2> device_type_names{"cpu", "cuda"};
constexpr std::array<std::string_view, 2> layout_names{"strided", "sparse_coo"};

template <class Enum>
std::string_view name_in(Names names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

std::size_t find_name(std::string_view what, std::string_view text, Names names,
                      std::span<const Alias> aliases = {}) {
  std::string wanted = detail::normalized(text);
  for (const Alias& alias : aliases) {
    if (alias.typed == wanted) {
      wanted = alias.name;
    }
  }
  std::string choices;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] == wanted) {
      return index;
    }
    choices.append(index == 0 ? "" : ", ").append(names[index]);
  }
  detail::refuse("{} is \"{}\"; expected one of {}", what, text, choices);
}

}  // namespace

Device::Device(DeviceType type, int index) : type_(type) {
  if (index < -1 || (type == DeviceType::cpu && index > 0)) {
    detail::refuse("the index of a {} device is {}; expected {}", to_string(type), index,
                   type == DeviceType::cpu ? "none" : "0 or more, or -1 for the current GPU");
  }
  index_ = type == DeviceType::cpu ? -1 : index;  // DLPack and PyTorch also call the CPU "cpu:0".
}

Device::Device(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string type = detail::normalized(text.substr(0, colon));
  const bool numbered = colon != std::string_view::npos;
  const std::int64_t index =
      numbered ? detail::parse_integer(text.substr(colon + 1)).value_or(-1) : -1;
  if ((type != "cpu" && type != "cuda") || (numbered && index < 0) ||
      index > (type == "cpu" ? 0 : std::numeric_limits<int>::max())) {
    detail::refuse("device is \"{}\"; expected cpu, cuda or a numbered GPU such as cuda:1", text);
  }
  *this = Device(parse_device_type(type), static_cast<int>(index));
}

std::string to_string(Device device) {
  const std::string_view type = to_string(device.type());
  return device.index() < 0 ? std::string(type) : fmt::format("{}:{}", type, device.index());
}

std::string_view to_string(DeviceType type) noexcept { return name_in(device_type_names, type); }
std::string_view to_string(Layout layout) noexcept { return name_in(layout_names, layout); }
std::string_view to_string(ReduceOp op) noexcept { return name_in(reduce_op_names, op); }

DType parse_dtype(std::string_view text) {
  return static_cast<DType>(find_name("dtype", text, dtype_names, dtype_aliases));
}

DeviceType parse_device_type(std::string_view text) {
  return static_cast<DeviceType>(find_name("device type", text, device_type_names));
}

Layout parse_layout(std::string_view text) {
  return static_cast<Layout>(find_name("layout", text, layout_names));
}

ReduceOp parse_reduce_op(std::string_view text) {
  return static_cast<ReduceOp>(find_name("op", text, reduce_op_names, reduce_op_aliases));
}

std::ostream& operator<<(std::ostream& out, DType dtype) {
  return out << name_in(dtype_names, dtype);
}
std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }
std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << to_string(type); }
std::ostream& operator<<(std::ostream& out, Layout layout) { return out << to_string(layout); }
std::ostream& operator<<(std::ostream& out, ReduceOp op) { return out << to_string(op); }

}  // namespace hocket
