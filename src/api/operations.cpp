// The members of Communicator that move data.

#include "api/calls.hpp"
#include "api/entry.hpp"
#include "api/group.hpp"

namespace hocket {

using detail::run;
using detail::start;
using detail::Verb;

void Communicator::all_reduce(Buffer data, ReduceOp op) {
  run(group(), {.verb = Verb::all_reduce, .out = argument_of(data), .op = op});
}

Request Communicator::all_reduce_async(Buffer data, ReduceOp op) {
  return Request(start(group(), {.verb = Verb::all_reduce, .out = argument_of(data), .op = op}));
}

void Communicator::reduce(Buffer data, int root, ReduceOp op) {
  run(group(), {Verb::reduce, {}, argument_of(data), root, op});
}

Request Communicator::reduce_async(Buffer data, int root, ReduceOp op) {
  return Request(start(group(), {Verb::reduce, {}, argument_of(data), root, op}));
}

void Communicator::all_reduce(ConstBuffer in, Buffer out, ReduceOp op) {
  run(group(), {Verb::all_reduce, argument_of(in), argument_of(out), 0, op, true});
}

Request Communicator::all_reduce_async(AsyncConstBuffer in, Buffer out, ReduceOp op) {
  return Request(
      start(group(), {Verb::all_reduce, argument_of(in), argument_of(out), 0, op, true}));
}

void Communicator::reduce(ConstBuffer in, Buffer out, int root, ReduceOp op) {
  run(group(), {Verb::reduce, argument_of(in), argument_of(out), root, op, true});
}

Request Communicator::reduce_async(AsyncConstBuffer in, Buffer out, int root, ReduceOp op) {
  return Request(start(group(), {Verb::reduce, argument_of(in), argument_of(out), root, op, true}));
}

void Communicator::scan(Buffer data, ReduceOp op) {
  run(group(), {.verb = Verb::scan, .out = argument_of(data), .op = op});
}

Request Communicator::scan_async(Buffer data, ReduceOp op) {
  return Request(start(group(), {.verb = Verb::scan, .out = argument_of(data), .op = op}));
}

void Communicator::exclusive_scan(Buffer data, ReduceOp op) {
  run(group(), {.verb = Verb::exclusive_scan, .out = argument_of(data), .op = op});
}

Request Communicator::exclusive_scan_async(Buffer data, ReduceOp op) {
  return Request(
      start(group(), {.verb = Verb::exclusive_scan, .out = argument_of(data), .op = op}));
}

void Communicator::broadcast(Buffer data, int root) {
  run(group(), {Verb::broadcast, {}, argument_of(data), root});
}

Request Communicator::broadcast_async(Buffer data, int root) {
  return Request(start(group(), {Verb::broadcast, {}, argument_of(data), root}));
}

void Communicator::gather(ConstBuffer in, Buffers out, int root) {
  run(group(), {Verb::gather, argument_of(in), argument_of(out), root});
}

Request Communicator::gather_async(AsyncConstBuffer in, Buffers out, int root) {
  return Request(start(group(), {Verb::gather, argument_of(in), argument_of(out), root}));
}

void Communicator::scatter(ConstBuffers in, Buffer out, int root) {
  run(group(), {Verb::scatter, argument_of(in), argument_of(out), root});
}

Request Communicator::scatter_async(AsyncConstBuffers in, Buffer out, int root) {
  return Request(start(group(), {Verb::scatter, argument_of(in), argument_of(out), root}));
}

void Communicator::all_gather(ConstBuffer in, Buffers out) {
  run(group(), {Verb::all_gather, argument_of(in), argument_of(out)});
}

Request Communicator::all_gather_async(AsyncConstBuffer in, Buffers out) {
  return Request(start(group(), {Verb::all_gather, argument_of(in), argument_of(out)}));
}

void Communicator::reduce_scatter(ConstBuffers in, Buffer out, ReduceOp op) {
  run(group(), {Verb::reduce_scatter, argument_of(in), argument_of(out), 0, op});
}

Request Communicator::reduce_scatter_async(AsyncConstBuffers in, Buffer out, ReduceOp op) {
  return Request(start(group(), {Verb::reduce_scatter, argument_of(in), argument_of(out), 0, op}));
}

void Communicator::all_to_all(ConstBuffers in, Buffers out) {
  run(group(), {Verb::all_to_all, argument_of(in), argument_of(out)});
}

Request Communicator::all_to_all_async(AsyncConstBuffers in, Buffers out) {
  return Request(start(group(), {Verb::all_to_all, argument_of(in), argument_of(out)}));
}

void Communicator::barrier() { run(group(), {Verb::barrier}); }

Request Communicator::barrier_async() { return Request(start(group(), {Verb::barrier})); }

void Communicator::send(ConstBuffer in, int to, int tag) {
  detail::run_transfer(group(), {Verb::send, argument_of(in), to, tag});
}

Request Communicator::send_async(AsyncConstBuffer in, int to, int tag) {
  return Request(detail::start_transfers(group(), {{{Verb::send, argument_of(in), to, tag}}}));
}

Status Communicator::recv(Buffer out, int from, int tag) {
  return detail::run_transfer(group(), {Verb::recv, argument_of(out), from, tag});
}

Request Communicator::recv_async(Buffer out, int from, int tag) {
  return Request(detail::start_transfers(group(), {{{Verb::recv, argument_of(out), from, tag}}}));
}

void Communicator::batch(const std::vector<std::variant<Send, Recv>>& transfers) {
  batch_async(transfers).wait();
}

Request Communicator::batch_async(const std::vector<std::variant<Send, Recv>>& transfers) {
  std::vector<detail::TransferInvocation> invocations;
  invocations.reserve(transfers.size());
  for (const auto& transfer : transfers) {
    if (const Send* outgoing = std::get_if<Send>(&transfer)) {
      invocations.push_back({Verb::send, argument_of(outgoing->in), outgoing->to, outgoing->tag});
    } else {
      const Recv& incoming = std::get<Recv>(transfer);
      invocations.push_back({Verb::recv, argument_of(incoming.out), incoming.from, incoming.tag});
    }
  }
  return transfers.empty() ? Request() : Request(detail::start_transfers(group(), invocations));
}

}  // namespace hocket
