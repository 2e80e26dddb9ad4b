#include "api/entry.hpp"

namespace hocket::detail {

namespace {

void marshal(Group& group, const Invocation& invocation, Operation& operation) {
  prepare_collective(group, invocation.verb, [&] {
    marshal_collective(invocation, group.rank(), group.size(), operation);
  });
}

}  // namespace

void run(Group& group, const Invocation& invocation) {
  Operation operation;
  marshal(group, invocation, operation);
  group.engine().run(operation);
}

std::shared_ptr<Operation> start(Group& group, const Invocation& invocation, Manner manner) {
  std::shared_ptr<Operation> operation = group.engine().make_async();
  marshal(group, invocation, *operation);
  operation->call.digest = manner.follows;
  group.engine().submit(operation, manner.wait);
  return operation;
}

Status run_transfer(Group& group, const TransferInvocation& invocation) {
  Operation operation;
  Transfer transfer = marshal_transfer(invocation, group.size(), operation);
  operation.transfers = {&transfer, 1};
  group.engine().run(operation);
  return operation.status();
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
  if (!operation->holdings.resizers.empty()) {
    separate_from_resized(invocations, *operation);
  }
  group.engine().submit(operation, manner.wait);
  return operation;
}

}  // namespace hocket::detail
