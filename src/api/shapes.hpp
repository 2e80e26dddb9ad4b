#pragma once

#include "api/invocation.hpp"
#include "api/view.hpp"
#include "tensor/access.hpp"
#include "tensor/dims.hpp"
#include "tensor/impl.hpp"

namespace hocket::detail {

/// Empty for a container or a value, which is flat.
inline std::span<const std::int64_t> sizes_of(const Argument& buffer) {
  if (buffer.form == Argument::Form::tensor) {
    return TensorAccess::impl(*static_cast<const Tensor*>(buffer.address)).sizes;
  }
  return buffer.form == Argument::Form::view ? static_cast<const View*>(buffer.address)->sizes
                                             : std::span<const std::int64_t>();
}

/// Of one buffer. Those of a view are made in `room`.
inline const Dims& dims_of_plain(const Argument& buffer, Dims& room) {
  static constexpr Dims flat;
  if (buffer.form == Argument::Form::view) {
    return room = Dims(sizes_of(buffer));
  }
  return buffer.form == Argument::Form::tensor
             ? TensorAccess::impl(*static_cast<const Tensor*>(buffer.address)).dims
             : flat;
}

/// A list has the shape of its parts stacked, unless they are all flat.
Dims dims_of_list(const Argument& list);

/// The argument whose shape ranks compare, if there is one.
inline const Argument* shaped_argument_of(const Invocation& invocation) {
  if (!reduces(invocation.verb) && invocation.verb != Verb::broadcast) {
    return nullptr;
  }
  return invocation.is_out_of_place || invocation.verb == Verb::reduce_scatter ? &invocation.in
                                                                               : &invocation.out;
}

/// For a call whose arguments have been checked.
inline void find_dims(const Invocation& invocation, Dims& dims) {
  const Argument* data = shaped_argument_of(invocation);
  if (data == nullptr || data->form == Argument::Form::memory) {
    return;
  }
  if (data->form == Argument::Form::list || data->form == Argument::Form::nested) {
    dims = dims_of_list(*data);
  } else if (const auto sizes = sizes_of(*data); sizes.size() > 1) {
    dims = Dims(sizes);
  }
}

}  // namespace hocket::detail
