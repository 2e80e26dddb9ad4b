#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

#include "hocket/detail/argument.hpp"
#include "hocket/tensor.hpp"

namespace hocket {

namespace detail {

enum class Use { written, read, read_later };
enum class Arity { one, per_rank };

/// Whether memory of `Item`s, passed as a `Passed&&`, may be put to this use.
template <Use use, class Passed, class Item>
concept Usable = use == Use::read ||
                 ((std::is_lvalue_reference_v<Passed> || is_span<std::remove_cv_t<Passed>>) &&
                  (use == Use::read_later || !std::is_const_v<Item>));

/// The same for a container of parts. Spans do not depend on the container that holds them.
template <Use use, class Passed, class Part = ItemOf<Passed>>
concept PartsUsable =
    Usable<use, std::conditional_t<is_span<std::remove_cv_t<Part>>, Part, Passed>, ItemOf<Part>>;

/// What some constructor of a buffer takes, if only for another use.
template <class Passed, Arity arity, class T = std::remove_cvref_t<Passed>>
concept Sendable =
    std::is_base_of_v<Marshalled, T> || std::is_base_of_v<Tensor, T> || Flat<Passed> || Single<T> ||
    (arity == Arity::per_rank && (Nested<Passed> || TensorList<Passed>));

template <Use use, Arity arity>
class BasicBuffer;

template <class T, Use... uses>
concept HasOwnConversion =
    ((
         requires(T& value) { value.operator BasicBuffer<uses, Arity::one>(); } ||
         requires(T& value) { value.operator BasicBuffer<uses, Arity::per_rank>(); }) ||
     ...);

template <Use use, Arity arity>
class BasicBuffer : Marshalled {
 public:
  BasicBuffer() = default;

  BasicBuffer(const Tensor& tensor) noexcept : argument_(erase(tensor)) {}

  template <Flat Container>
    requires Usable<use, Container, ItemOf<Container>>
  BasicBuffer(Container&& items) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : argument_(erase(items)) {}

  template <class Value, class Item = std::remove_reference_t<Value>>
    requires Single<Item> && Usable<use, Value, Item>
  BasicBuffer(Value&& value) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : argument_(erase_items(std::addressof(value), 1)) {
    static_assert(
        !HasOwnConversion<Item, Use::written, Use::read, Use::read_later>,
        "hocket would send this struct's own bytes, not what it converts to; pass a std::span");
  }

  template <TensorList Container>
    requires(arity == Arity::per_rank)
  BasicBuffer(const Container& list) noexcept
      : argument_{
            .address = std::data(list), .count = std::size(list), .form = Argument::Form::list} {}

  BasicBuffer(const std::initializer_list<Tensor>& list) noexcept
    requires(arity == Arity::per_rank)
      : argument_{.address = list.begin(), .count = list.size(), .form = Argument::Form::list} {}

  template <Nested Container>
    requires(arity == Arity::per_rank) && PartsUsable<use, Container>
  BasicBuffer(Container&& parts) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : argument_(erase_container<Argument::Form::nested>(parts)) {}

  template <class Target>
    requires(use == Use::written) && (arity == Arity::per_rank || ResizablePart<Target>)
  BasicBuffer(Resized<Target> output) noexcept
      : argument_(erase_container<Argument::Form::resized>(output.target)) {}

  /// A buffer also serves where less is asked of it.
  template <Use other_use, Arity other_arity>
    requires(other_use == use || other_use == Use::written || use == Use::read) &&
            (other_arity == arity || other_arity == Arity::one)
  BasicBuffer(const BasicBuffer<other_use, other_arity>& other) noexcept
      : argument_(argument_of(other)) {}

  static BasicBuffer from(const Argument& argument) noexcept {
    BasicBuffer buffer;
    buffer.argument_ = argument;
    return buffer;
  }
  friend const Argument& argument_of(const BasicBuffer& buffer) noexcept {
    return buffer.argument_;
  }

 private:
  // Only explains. It is private, so that code which asks whether a call compiles is told no.
  template <class Other>
    requires(!Sendable<Other, arity>)
  BasicBuffer(Other&& /*cannot_be_sent*/) {  // NOLINT(bugprone-forwarding-reference-overload)
    constexpr bool has_parts = Nested<Other> || TensorList<Other>;
    static_assert(
        !has_parts,
        "hocket takes a list of parts only on the side of a call that has a part for each rank");
    static_assert(has_parts,
                  "hocket can only send a Tensor, or numbers, enums and trivially copyable "
                  "structs, alone or in a contiguous container");
  }

  Argument argument_;
};

/// What can be sent but has no arithmetic.
template <class Passed>
concept Irreducible =
    (Single<std::remove_reference_t<Passed>> && !Element<std::remove_reference_t<Passed>>) ||
    (Flat<Passed> && !Element<ItemOf<Passed>>) ||
    (Nested<Passed> && !Element<ItemOf<ItemOf<Passed>>>);

/// What would convert to the root of `reduce(in, root)`, but looks like an output for `In`.
template <class Passed, class In, class T = std::remove_cvref_t<Passed>>
concept OutputAsRoot =
    std::is_floating_point_v<T> || (std::is_integral_v<T> && std::is_same_v<Passed, T&> &&
                                    std::is_same_v<std::remove_cvref_t<In>, T>);

}  // namespace detail

/// Marks an output that takes the size of what arrives: a `std::vector`, `std::string` or `Tensor`.
/// On the side with a part for each rank, that gets the parts end to end, and a vector of those
/// gets them apart. Dtypes are still checked.
///
/// A tensor is written where it lies if it is contiguous and has that many elements. Otherwise the
/// handle gets new storage of one dimension. An async call needs `output` until it completes,
/// and another call that is given it meanwhile is refused.
template <class Output>
detail::Resized<std::remove_reference_t<Output>> resized(Output&& output) noexcept {
  static_assert(
      std::is_lvalue_reference_v<Output> && detail::Resizable<std::remove_reference_t<Output>>,
      "hocket::resized takes a variable that is not const: a Tensor, a string, a vector of what "
      "can be sent, or a vector of those");
  return {{}, output};
}

// These are parameter types: like `std::string_view` they own nothing, and callers rarely name
// them. Each converts from a `Tensor`, `std::vector`, `std::array`, `std::span`, `std::string` or a
// single value. Values may be numbers, or enums and trivially copyable structs, which cannot be
// reduced. `{}` is the empty buffer, for arguments that only the root uses.

/// Memory that a call writes.
using Buffer = detail::BasicBuffer<detail::Use::written, detail::Arity::one>;
/// Memory that a blocking call reads.
using ConstBuffer = detail::BasicBuffer<detail::Use::read, detail::Arity::one>;
/// Memory that an async call reads after it returns, so not a temporary container or value.
using AsyncConstBuffer = detail::BasicBuffer<detail::Use::read_later, detail::Arity::one>;

/// `count` elements whose dtype is known only at run time. The caller keeps them alive.
inline Buffer borrowed(void* data, std::size_t count, DType dtype) noexcept {
  return Buffer::from({data, {count}, dtype});
}
inline AsyncConstBuffer borrowed(const void* data, std::size_t count, DType dtype) noexcept {
  return AsyncConstBuffer::from({data, {count}, dtype});
}

/// Lets a receive take a shorter message too, and leave the rest of `out` alone. Its `Status` has
/// the size. Other calls treat it as `out`.
inline Buffer at_most(Buffer out) noexcept {
  detail::Argument argument = argument_of(out);
  argument.fit = detail::Argument::Fit::at_most;
  return Buffer::from(argument);
}

/// Like `at_most`, but takes the bytes of a message of any dtype.
inline Buffer any_bytes(std::span<std::byte> room) noexcept {
  return Buffer::from(
      {.address = room.data(), .count = room.size(), .fit = detail::Argument::Fit::any_bytes});
}

// The side of a call that has a part for every rank: one buffer of equal parts in rank order, or a
// list of tensors, vectors or spans, one per rank, whose sizes may differ.

using Buffers = detail::BasicBuffer<detail::Use::written, detail::Arity::per_rank>;
using ConstBuffers = detail::BasicBuffer<detail::Use::read, detail::Arity::per_rank>;
using AsyncConstBuffers = detail::BasicBuffer<detail::Use::read_later, detail::Arity::per_rank>;

}  // namespace hocket
