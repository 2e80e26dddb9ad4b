#pragma once

#include "api/calls.hpp"

namespace hocket::detail {

/// Makes `operation` the all_reduce or the broadcast of `tensor`, which is sparse. The operation's
/// signature has its verb, dtype, root and op already.
void marshal_sparse(const Tensor& tensor, int rank, int size, Operation& operation);

}  // namespace hocket::detail
