#pragma once

#include <memory>
#include <optional>
#include <span>

#include "api/bindings.hpp"
#include "api/calls.hpp"
#include "api/group.hpp"

namespace hocket::detail {

// The one door from a call as the user wrote it to the group's engine.

/// Runs whatever may refuse a collective. If it throws, the call still takes its number, so that
/// this rank's next call cannot pair with the one that the others are in.
void prepare_collective(Group& group, Verb verb, const auto& prepare) {
  try {
    prepare();
  } catch (...) {
    group.engine().count_refused(verb);
    throw;
  }
}

// `run` blocks and `start` does not. It returns null for a call that a shortcut has finished.

void run(Group& group, const Invocation& invocation);
std::shared_ptr<Operation> start(Group& group, const Invocation& invocation, Manner manner = {});

/// The shortcut alone.
std::optional<Status> try_to_pass(Group& group, const TransferInvocation& invocation);
Status run_transfer(Group& group, const TransferInvocation& invocation);
Claimed run_probe(Group& group, const TransferInvocation& invocation);
std::optional<Claimed> try_probe(Group& group, const TransferInvocation& invocation);
std::shared_ptr<Operation> start_transfers(Group& group,
                                           std::span<const TransferInvocation> invocations,
                                           Manner manner = {});

}  // namespace hocket::detail
