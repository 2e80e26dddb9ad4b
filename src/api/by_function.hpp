#pragma once

#include "engine/operation.hpp"
#include "hocket/reduce_function.hpp"

namespace hocket::detail {

/// Has the operation's call, a reduction whose buffers have been marshalled, combine by `function`.
void reduce_by_function(const ReduceFunction& function, int rank, int size, Operation& operation);

}  // namespace hocket::detail
