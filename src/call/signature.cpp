#include "call/signature.hpp"

#include "call/function_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "hocket/status.hpp"

namespace hocket::detail {

namespace {

std::string describe_data(const Signature& signature) {
  const std::string type = describe_type(signature.dtype, signature.struct_bytes, signature.layout);
  const std::uint64_t count = signature.count / std::max(signature.struct_bytes, 1U);
  if ((signature.traits & (trait::sparse | trait::resized)) != 0) {
    return ((signature.traits & trait::sparse) != 0 ? "sparse " : "resized ") + type;
  }
  return fmt::format("{} x {}{}", type, count,
                     (signature.traits & trait::uneven) != 0 ? " in uneven parts" : "");
}

std::string describe_op(const Signature& signature) {
  if ((signature.traits & trait::by_function) == 0) {
    return std::string(to_string(signature.op));
  }
  return name_of_function(signature.layout)
      .value_or(signature.struct_bytes == 0 ? fmt::format("function {:08x}", signature.layout)
                                            : "a function");
}

std::string describe_wanted(const Signature& signature, int peer) {
  return fmt::format("from {}, {}", peer < 0 ? "any_source" : std::to_string(peer),
                     signature.root == any_tag ? "any_tag" : fmt::format("tag {}", signature.root));
}

}  // namespace

std::string_view to_string(Verb verb) {
  constexpr std::array<std::string_view, 18> names{
      "all_reduce",     "reduce",     "broadcast", "gather",         "scatter", "all_gather",
      "reduce_scatter", "all_to_all", "scan",      "exclusive_scan", "barrier", "split",
      "shared_empty",   "grow",       "newcomers", "send",           "recv",    "probe"};
  return names.at(static_cast<std::size_t>(verb));
}

bool is_well_formed(const Signature& signature) {
  return signature.verb <= Verb::probe && signature.op <= ReduceOp::bit_xor &&
         static_cast<std::size_t>(signature.dtype) < dtype_table.size();
}

std::string describe_type(DType dtype, std::size_t struct_bytes, std::uint32_t layout) {
  for (const std::string_view name : small_float_names) {
    if (layout == layout_of(Describer::dtype, name)) {
      return fmt::format("{} as bytes", name);
    }
  }
  return struct_bytes == 0 ? std::string(to_string(dtype))
         : layout == 0     ? fmt::format("{}-byte struct", struct_bytes)
                           : fmt::format("{}-byte struct of layout {:08x}", struct_bytes, layout);
}

std::string describe(const Signature& signature, int peer) {
  const std::string_view name = to_string(signature.verb);
  if ((signature.traits & trait::pickled) != 0) {
    return proves_agreement(signature.verb)
               ? fmt::format("{}_object()", name)
               : fmt::format("{}_object(root {})", name, signature.root);
  }
  if ((signature.traits & trait::refused) != 0) {
    return fmt::format("{}, refused for bad arguments", name);
  }
  if ((signature.traits & trait::census) != 0) {
    return "newcomers()";
  }
  std::string data = describe_data(signature);
  if ((signature.traits & trait::on_gpu) != 0) {
    data = fmt::format("{} on a GPU", signature.verb >= Verb::send ? "a tensor" : data);
  }
  if ((signature.traits & trait::by_function) != 0 && signature.count == 0) {
    if (const auto label = name_of_function(signature.layout)) {
      return *label;  // With no data, the name is all that ranks must agree on.
    }
  }
  if ((signature.traits & trait::by_function) != 0 && !reduces(signature.verb)) {
    return fmt::format("a step of a reduction({}, {})", data, describe_op(signature));
  }
  switch (signature.verb) {
    case Verb::all_reduce:
    case Verb::reduce_scatter:
    case Verb::scan:
    case Verb::exclusive_scan:
      return fmt::format("{}({}, {})", name, data, describe_op(signature));
    case Verb::reduce:
      return fmt::format("{}({}, root {}, {})", name, data, signature.root, describe_op(signature));
    case Verb::broadcast:
    case Verb::gather:
    case Verb::scatter:
      return fmt::format("{}({}, root {})", name, data, signature.root);
    case Verb::all_gather:
    case Verb::all_to_all:
      return fmt::format("{}({})", name, data);
    case Verb::send:
      return fmt::format("{}({}, to {}, tag {})", name, data, peer, signature.root);
    case Verb::recv:
      return fmt::format("{}({}, {})", name, data, describe_wanted(signature, peer));
    case Verb::probe:
      return fmt::format("{}({})", name, describe_wanted(signature, peer));
    default:
      return fmt::format("{}()", name);
  }
}

}  // namespace hocket::detail
