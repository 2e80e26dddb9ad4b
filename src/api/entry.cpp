#include "api/entry.hpp"

#include "api/overlaps.hpp"
#include "api/plain.hpp"

namespace hocket::detail {

namespace {

void marshal(Group& group, const Invocation& invocation, Operation& operation) {
  prepare_collective(group, invocation.verb, [&] {
    marshal_collective(invocation, group.rank(), group.size(), operation);
  });
}

[[gnu::noinline]] void run_in_full(Group& group, const Invocation& invocation,
                                   const PlainCall* plain) {
  Operation operation;
  marshal(group, invocation, operation);
  operation.call.plain = plain;
  group.engine().run(operation);
}

[[gnu::noinline]] Claimed run_in_full(Group& group, const TransferInvocation& invocation) {
  Operation operation;
  Transfer transfer = marshal_transfer(invocation, group.size(), operation);
  operation.transfers = {&transfer, 1};
  group.engine().run(operation);
  return {operation.status(), transfer.ticket};
}

}  // namespace

[[gnu::flatten]] void run(Group& group, const Invocation& invocation) {
  Dims room;
  const std::optional<PlainCall> plain = plain_call_of(invocation, room);
  if (!plain || !group.engine().try_to_repeat(*plain)) {
    run_in_full(group, invocation, plain ? &*plain : nullptr);
  }
}

std::shared_ptr<Operation> start(Group& group, const Invocation& invocation, Manner manner) {
  const bool may_repeat = manner.wait > Duration() && manner.follows == 0 && !manner.is_pickled;
  Dims room;
  const std::optional<PlainCall> plain =
      may_repeat ? plain_call_of(invocation, room) : std::nullopt;
  std::shared_ptr<Operation> operation;
  if (plain && group.engine().try_to_repeat(*plain, manner.wait, operation)) {
    return operation;
  }
  operation = group.engine().make_async();
  marshal(group, invocation, *operation);
  if (plain) {
    operation->call.plain = &operation->plain.emplace(*plain);
    operation->plain->dims = &operation->call.dims;
  }
  operation->call.digest = manner.follows;
  operation->call.signature.traits |= manner.is_pickled ? trait::pickled : 0;
  group.engine().submit(operation, manner.wait);
  return operation;
}

[[gnu::flatten]] std::optional<Status> try_to_pass(Group& group,
                                                   const TransferInvocation& invocation) {
  std::optional<Transfer> plain = plain_transfer_of(invocation, group.rank(), group.size());
  if (!plain || !group.engine().try_to_pass(*plain)) {
    return std::nullopt;
  }
  return invocation.verb == Verb::recv ? plain->status() : Status();
}

[[gnu::flatten]] Status run_transfer(Group& group, const TransferInvocation& invocation) {
  const std::optional<Status> passed = try_to_pass(group, invocation);
  return passed ? *passed : run_in_full(group, invocation).status;
}

Claimed run_probe(Group& group, const TransferInvocation& invocation) {
  return run_in_full(group, invocation);
}

std::optional<Claimed> try_probe(Group& group, const TransferInvocation& invocation) {
  Operation operation;
  Transfer probe = marshal_transfer(invocation, group.size(), operation);
  return group.engine().peek(probe) ? std::optional(Claimed{probe.status(), probe.ticket})
                                    : std::nullopt;
}

std::shared_ptr<Operation> start_transfers(Group& group,
                                           std::span<const TransferInvocation> invocations,
                                           Manner manner) {
  std::shared_ptr<Operation> operation = group.engine().make_async();
  operation->transfer_storage.reserve(invocations.size());
  for (const TransferInvocation& invocation : invocations) {
    operation->transfer_storage.push_back(marshal_transfer(invocation, group.size(), *operation));
  }
  operation->transfers = operation->transfer_storage;
  if (invocations.size() > 1) {
    separate_transfers(invocations, *operation);
  }
  group.engine().submit(operation, manner.wait);
  return operation;
}

}  // namespace hocket::detail
