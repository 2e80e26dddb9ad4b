#include "api/launch.hpp"

namespace hocket::detail {

namespace {

void describe_or_refuse(Group& group, const Invocation& invocation, Operation& operation) {
  try {
    describe_collective(invocation, group.rank(), group.size(), operation);
  } catch (...) {
    group.engine().refuse(invocation.verb);
    throw;
  }
}

}  // namespace

void run(Group& group, const Invocation& invocation) {
  Operation operation;
  describe_or_refuse(group, invocation, operation);
  group.engine().run(operation);
}

std::shared_ptr<Operation> start(Group& group, const Invocation& invocation) {
  std::shared_ptr<Operation> operation = group.engine().make_async();
  describe_or_refuse(group, invocation, *operation);
  group.engine().submit(operation);
  return operation;
}

Status run_transfer(Group& group, const TransferInvocation& invocation) {
  Operation operation;
  Transfer transfer = describe_transfer(invocation, group.size(), operation);
  operation.transfers = {&transfer, 1};
  group.engine().run(operation);
  return operation.status();
}

std::shared_ptr<Operation> start_transfers(Group& group,
                                           std::span<const TransferInvocation> invocations) {
  std::shared_ptr<Operation> operation = group.engine().make_async();
  for (const TransferInvocation& invocation : invocations) {
    operation->transfer_storage.push_back(describe_transfer(invocation, group.size(), *operation));
  }
  operation->transfers = operation->transfer_storage;
  group.engine().submit(operation);
  return operation;
}

}  // namespace hocket::detail
