#pragma once

#include "engine/operation.hpp"
#include "hocket/buffer.hpp"

namespace hocket::detail {

/// A collective as the user wrote it. One that works in place has its buffer in `out`.
struct Invocation {
  Verb verb;
  Argument in;
  Argument out;
  int root = 0;
  ReduceOp op = ReduceOp::sum;
  bool is_out_of_place = false;  ///< Of a reduction that has both forms.
};

/// A send or a receive as the user wrote it.
struct TransferInvocation {
  Verb verb;
  Argument data;
  int peer = 0;
  int tag = 0;
};

// The one place where arguments are checked, for every channel. Both throw `invalid_argument` or
// `unsupported`.

/// Fills in the operation's call.
void marshal_collective(const Invocation& invocation, int rank, int size, Operation& operation);
Transfer marshal_transfer(const TransferInvocation& invocation, int size, Operation& operation);

}  // namespace hocket::detail
