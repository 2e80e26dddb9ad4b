#pragma once

#include <memory>
#include <span>

#include "api/calls.hpp"
#include "api/group.hpp"

namespace hocket::detail {

// From a call as the user wrote it to the group's engine: `run` blocks and `start` does not.

void run(Group& group, const Invocation& invocation);
std::shared_ptr<Operation> start(Group& group, const Invocation& invocation);

Status run_transfer(Group& group, const TransferInvocation& invocation);
std::shared_ptr<Operation> start_transfers(Group& group,
                                           std::span<const TransferInvocation> invocations);

}  // namespace hocket::detail
