#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "hocket/dtype.hpp"

// What ranks can compare of a struct besides its size: the types of its first fields, in order.

namespace hocket::detail {

/// Initialises one number or enum, and notes its type. Braces may be left out of an initialiser,
/// so a list of these reaches into arrays and inner structs.
struct FieldProbe {
  template <class Field>
    requires Element<Field> || std::is_enum_v<Field>
  constexpr operator Field() const {
    if constexpr (Element<Field>) {
      *digest = (*digest * 1'000'003) + 1 + static_cast<std::uint32_t>(dtype_of<Field>());
      return Field();
    } else {
      return static_cast<Field>(operator std::underlying_type_t<Field>());
    }
  }

  std::uint32_t* digest = nullptr;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wconversion"
template <std::size_t>
using ProbeOfField = FieldProbe;

template <class T, std::size_t... field>
constexpr std::uint32_t probe_fields(std::index_sequence<field...> /*known*/) {
  constexpr std::size_t most_fields = 16;
  std::uint32_t digest = 0;
  if constexpr (sizeof...(field) < most_fields &&
                requires { T{ProbeOfField<field>()..., FieldProbe()}; }) {
    return probe_fields<T>(std::make_index_sequence<sizeof...(field) + 1>());
  } else if constexpr (sizeof...(field) > 0) {
    [[maybe_unused]] const T probed{ProbeOfField<field>{&digest}...};
  }
  return digest;
}
#pragma GCC diagnostic pop

/// Zero for a type whose fields cannot be seen. The low two bits are the library's.
template <class T>
consteval std::uint32_t layout_of_fields() {
  if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T> && !std::is_array_v<T>) {
    if constexpr (requires {
                    std::integral_constant<std::uint32_t,
                                           probe_fields<T>(std::index_sequence<>())>();
                  }) {
      return probe_fields<T>(std::index_sequence<>()) << 2U;
    }
  }
  return 0;
}

}  // namespace hocket::detail
