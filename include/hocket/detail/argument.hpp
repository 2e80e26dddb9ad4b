#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include "hocket/detail/fields.hpp"
#include "hocket/dtype.hpp"
#include "hocket/tensor.hpp"

// Which C++ types can be sent, and how the library sees them.

namespace hocket::detail {

template <class Container>
using ItemOf = std::remove_pointer_t<decltype(std::data(std::declval<Container&>()))>;

template <class T>
concept Contiguous = requires(T& items) {
  std::size(items);
  typename ItemOf<T>;
};

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t extent>
inline constexpr bool is_span<std::span<T, extent>> = true;

/// The base of the library's own parameter types.
struct Marshalled {};

template <class Target>
struct Resized : Marshalled {
  Target& target;
};

/// What only points at its data, so that its own bytes would mean nothing to another process.
template <class T>
concept Handle = std::is_base_of_v<Marshalled, T> || std::input_or_output_iterator<T> ||
                 std::ranges::view<T> || !std::is_same_v<std::unwrap_reference_t<T>, T> ||
                 (Contiguous<T> && !std::is_array_v<T> && !requires { std::tuple_size<T>::value; });

/// What moves as its bytes.
template <class T>
concept Struct =
    (std::is_class_v<T> || std::is_union_v<T> || std::is_enum_v<T> || std::is_bounded_array_v<T>) &&
    std::is_trivially_copyable_v<T> && !Handle<std::remove_cv_t<T>>;

template <class T>
concept Item = Element<T> || Struct<T>;
template <class T>
concept Single = Item<T> && !Contiguous<T>;
template <class T>
concept Flat = Contiguous<T> && Item<ItemOf<T>>;
template <class T>
concept TensorList = Contiguous<T> && OneOf<ItemOf<T>, Tensor>;
template <class T>
concept Nested = Contiguous<T> && !Flat<T> && Flat<ItemOf<T>>;

template <class T>
concept Growable = requires(T& items) {
  items.reserve(0);
  items.resize(0);
};
template <class T>
concept ResizablePart = std::is_same_v<T, Tensor> || (Flat<T> && Growable<T>);
template <class T>
concept Resizable = ResizablePart<T> || (Contiguous<T> && Growable<T> && ResizablePart<ItemOf<T>>);

struct ContainerTable;

/// An argument with its C++ type erased.
struct Argument {
  enum class Form : std::uint8_t { memory, tensor, list, nested, resized, view };
  /// Which messages a receive takes into it.
  enum class Fit : std::uint8_t { exact, at_most, any_bytes };

  const void* address =
      nullptr;  // Of the first element or Tensor handle, the container or the View.
  union {
    std::size_t count = 0;        // Of elements, bytes of structs, or Tensor handles.
    const ContainerTable* table;  // For `nested` and `resized`.
  };
  DType dtype = DType::uint8;  // For `memory`.
  Form form = Form::memory;
  Fit fit = Fit::exact;
  std::uint32_t struct_bytes = 0;  // For `memory` that holds structs or enums.
  std::uint32_t layout = 0;
};

/// How to reach into a container. One that is not a list of parts is its own only part.
struct ContainerTable {
  /// No elements, of the parts' type. For tensors, which each have their own, only the form.
  Argument kind;
  bool is_list = false;
  std::size_t (*count_parts)(const void* container) = nullptr;
  Argument (*part)(const void* container, std::size_t index) = nullptr;

  // For `resized`. Tensors are assigned to instead. Sizes are in items.
  void (*set_part_count)(void* container, std::size_t parts) = nullptr;
  /// Fixes the address for `items`, and drops any beyond. It adds none.
  void (*reserve)(void* container, std::size_t index, std::size_t items) = nullptr;
  void (*resize)(void* container, std::size_t index, std::size_t items) = nullptr;
};

template <Item T>
constexpr Argument erase_items(const T* first, std::size_t count) noexcept {
  if constexpr (Element<T>) {
    return {first, {count}, dtype_of<T>()};
  } else {
    return {.address = first,
            .count = count * sizeof(T),
            .struct_bytes = sizeof(T),
            .layout = layout_of_fields<std::remove_cv_t<T>>()};
  }
}

inline Argument erase(const Tensor& tensor) noexcept {
  return {.address = &tensor, .count = 1, .form = Argument::Form::tensor};
}

template <Flat Container>
Argument erase(Container& items) noexcept {
  return erase_items(std::data(items), std::size(items));
}

template <class Container>
struct ContainerAccess {
  static constexpr bool is_list = TensorList<Container> || Nested<Container>;

  static Container& of(const void* container) {
    return *static_cast<Container*>(const_cast<void*>(container));
  }
  static auto& part(const void* container, std::size_t index) {
    if constexpr (is_list) {
      return std::data(of(container))[index];
    } else {
      return of(container);
    }
  }

  template <bool can_resize>
  static constexpr ContainerTable make_table() {
    using Part = std::remove_reference_t<decltype(part(nullptr, 0))>;
    ContainerTable made{.kind = {.count = 0, .form = Argument::Form::tensor}, .is_list = is_list};
    made.part = [](const void* container, std::size_t index) {
      return erase(part(container, index));
    };
    if constexpr (Flat<Part>) {
      made.kind = erase_items(static_cast<ItemOf<Part>*>(nullptr), 0);
    }
    if constexpr (is_list) {
      made.count_parts = [](const void* list) -> std::size_t { return std::size(of(list)); };
    }
    if constexpr (can_resize && is_list) {
      made.set_part_count = [](void* list, std::size_t parts) { of(list).resize(parts); };
    }
    if constexpr (can_resize && Growable<Part>) {
      made.reserve = [](void* container, std::size_t index, std::size_t items) {
        Part& each = part(container, index);
        if (items > each.capacity()) {
          each.resize(0);  // Or the old contents would be copied.
          each.reserve(items);
        } else if (items < std::size(each)) {
          each.resize(items);
        }
      };
      made.resize = [](void* container, std::size_t index, std::size_t items) {
        part(container, index).resize(items);
      };
    }
    return made;
  }
};

template <Argument::Form form, class Container>
Argument erase_container(Container& container) noexcept {
  static constexpr ContainerTable table =
      ContainerAccess<Container>::template make_table<form == Argument::Form::resized>();
  return {.address = std::addressof(container), .table = &table, .form = form};
}

}  // namespace hocket::detail
