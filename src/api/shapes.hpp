#pragma once

#include "api/invocation.hpp"
#include "api/view.hpp"
#include "call/dims.hpp"
#include "tensor/access.hpp"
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

/// A list has the shape of its parts stacked, unless they are all flat.
Dims dims_of_list(const Argument& list);

/// What ranks compare of a call whose arguments have been checked.
inline Dims dims_of(const Invocation& invocation) {
  if (!reduces(invocation.verb) && invocation.verb != Verb::broadcast) {
    return {};
  }
  const Argument& data = invocation.is_out_of_place || invocation.verb == Verb::reduce_scatter
                             ? invocation.in
                             : invocation.out;
  return data.form == Argument::Form::list || data.form == Argument::Form::nested
             ? dims_of_list(data)
             : Dims(sizes_of(data));
}

}  // namespace hocket::detail
