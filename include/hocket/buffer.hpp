#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

#include "hocket/dtype.hpp"
#include "hocket/tensor.hpp"

namespace hocket {

namespace detail {

/// An argument with its C++ type erased: plain memory, one tensor or a list of tensors.
struct Argument {
  enum class Form : std::uint8_t { memory, tensor, list };

  const void* address = nullptr;  // Of the first element, or of the first Tensor handle.
  std::size_t count = 0;          // Of elements, or of Tensor handles.
  DType dtype = DType::uint8;     // Of plain memory only.
  Form form = Form::memory;
};

enum class Use { written, read, read_later };
enum class Arity { one, per_rank };

template <class Container>
using ItemOf = std::remove_pointer_t<decltype(std::data(std::declval<Container&>()))>;

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t extent>
inline constexpr bool is_span<std::span<T, extent>> = true;

/// Whether memory of `Item`s, passed as a `Passed&&`, may be put to this use.
template <Use use, class Passed, class Item>
concept Usable = use == Use::read ||
                 ((std::is_lvalue_reference_v<Passed> || is_span<std::remove_cv_t<Passed>>) &&
                  (use == Use::read_later || !std::is_const_v<Item>));

template <Use use, Arity arity>
class BasicBuffer {
 public:
  BasicBuffer() = default;

  BasicBuffer(const Tensor& tensor) noexcept
      : argument_{.address = &tensor, .count = 1, .form = Argument::Form::tensor} {}

  template <class Container>
    requires Element<ItemOf<Container>> && Usable<use, Container, ItemOf<Container>>
  BasicBuffer(Container&& items) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : argument_{std::data(items), std::size(items), dtype_of<ItemOf<Container>>()} {}

  template <class Value, class Item = std::remove_reference_t<Value>>
    requires Element<Item> && Usable<use, Value, Item>
  BasicBuffer(Value&& value) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : argument_{&value, 1, dtype_of<Item>()} {}

  template <class Container>
    requires(arity == Arity::per_rank) && OneOf<ItemOf<const Container>, Tensor>
  BasicBuffer(const Container& list) noexcept
      : argument_{
            .address = std::data(list), .count = std::size(list), .form = Argument::Form::list} {}

  BasicBuffer(const std::initializer_list<Tensor>& list) noexcept
    requires(arity == Arity::per_rank)
      : argument_{.address = list.begin(), .count = list.size(), .form = Argument::Form::list} {}

  /// A buffer also serves where less is asked of it.
  template <Use other_use, Arity other_arity>
    requires(other_use == use || other_use == Use::written || use == Use::read) &&
            (other_arity == arity || other_arity == Arity::one)
  BasicBuffer(const BasicBuffer<other_use, other_arity>& other) noexcept
      : argument_(argument_of(other)) {}

  friend const Argument& argument_of(const BasicBuffer& buffer) noexcept {
    return buffer.argument_;
  }

 private:
  Argument argument_;
};

}  // namespace detail

// These are parameter types: like `std::string_view` they own nothing, and callers rarely name
// them. Each converts from a `Tensor`, `std::vector`, `std::array`, `std::span` or a single value.
// `{}` is the empty buffer, for arguments that only the root uses.

/// Memory that a call writes.
using Buffer = detail::BasicBuffer<detail::Use::written, detail::Arity::one>;
/// Memory that a blocking call reads.
using ConstBuffer = detail::BasicBuffer<detail::Use::read, detail::Arity::one>;
/// Memory that an async call reads after it returns, so not a temporary container or value.
using AsyncConstBuffer = detail::BasicBuffer<detail::Use::read_later, detail::Arity::one>;

// The side of a call that has a part for every rank: one buffer of equal parts in rank order, or a
// list of tensors, one per rank, whose sizes may differ.

using Buffers = detail::BasicBuffer<detail::Use::written, detail::Arity::per_rank>;
using ConstBuffers = detail::BasicBuffer<detail::Use::read, detail::Arity::per_rank>;
using AsyncConstBuffers = detail::BasicBuffer<detail::Use::read_later, detail::Arity::per_rank>;

}  // namespace hocket
