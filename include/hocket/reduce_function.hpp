#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "hocket/detail/argument.hpp"

namespace hocket {

/// An op for items whose type is known only at run time. Otherwise pass a `T(T, T)` itself.
///
/// Either must be associative. The left value is always from lower ranks than the right, so it need
/// not be commutative. It runs on whichever thread works for the group, and cannot call that group.
/// An exception from it fails the group.
struct ReduceFunction {
  std::size_t item_bytes = 0;
  /// Makes `right[i]` the combination of `left[i]` and `right[i]`, for `count` items.
  std::function<void(const void* left, void* right, std::size_t count)> combine{};
  std::string name{};            ///< Ranks that give different ones are in different calls.
  std::optional<DType> dtype{};  ///< That the data must have.
};

namespace detail {

template <class T>
concept ItemsOfKnownType = Single<std::remove_cvref_t<T>> || Flat<T> || Nested<T>;

/// What `Data` holds or, for a tensor, what `Function` says that it returns.
template <class Data, class Function>
auto value_type_of() {
  if constexpr (Nested<Data>) {
    return std::type_identity<ItemOf<ItemOf<Data>>>();
  } else if constexpr (Flat<Data>) {
    return std::type_identity<ItemOf<Data>>();
  } else if constexpr (ItemsOfKnownType<Data>) {
    return std::type_identity<Data>();
  } else {
    return std::type_identity<typename decltype(std::function(
        std::declval<Function>()))::result_type>();
  }
}

template <class Data, class Function>
using ValueOf = std::remove_cvref_t<typename decltype(value_type_of<Data, Function>())::type>;

template <class Function, class T>
concept Combines = std::is_invocable_r_v<T, Function&, const T&, const T&>;

template <class Function, class Data>
concept FunctionFor =
    std::same_as<Function, ReduceFunction> ||
    ((ItemsOfKnownType<Data> || requires(Function function) { std::function(function); }) &&
     Combines<Function, ValueOf<Data, Function>>);

template <class Data, class Function>
ReduceFunction erase_function(Function function) {
  if constexpr (std::same_as<Function, ReduceFunction>) {
    return function;
  } else {
    using T = ValueOf<Data, Function>;
    static_assert(alignof(T) <= 64, "hocket cannot reduce what is aligned to more than 64 bytes");
    return {sizeof(T),
            [op = std::move(function)](const void* left, void* right, std::size_t count) mutable {
              for (std::size_t index = 0; index < count; ++index) {
                T& value = static_cast<T*>(right)[index];
                value =
                    static_cast<T>(op(static_cast<const T*>(left)[index], std::as_const(value)));
              }
            },
            {},
            erase_items(static_cast<T*>(nullptr), 0).dtype};
  }
}

enum class Reducing { all_reduce, reduce, reduce_scatter, scan, exclusive_scan };

}  // namespace detail

}  // namespace hocket
