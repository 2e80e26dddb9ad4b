#pragma once

#include "api/invocation.hpp"
#include "engine/operation.hpp"

namespace hocket::detail {

// The one place where arguments are checked, for every channel. Both throw `invalid_argument` or
// `unsupported`.

/// Fills in the operation's call.
void marshal_collective(const Invocation& invocation, int rank, int size, Operation& operation);
Transfer marshal_transfer(const TransferInvocation& invocation, int size, Operation& operation);

}  // namespace hocket::detail
