// The members of Communicator that are collectives.

#include <array>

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

Request Communicator::reduce_by(const ByFunction& call, bool is_async) {
  constexpr std::array verbs{Verb::all_reduce, Verb::reduce, Verb::reduce_scatter, Verb::scan,
                             Verb::exclusive_scan};
  const Verb verb = verbs.at(static_cast<std::size_t>(call.reducing));
  const detail::Invocation invocation{.verb = verb,
                                      .in = argument_of(call.in.value_or(ConstBuffers())),
                                      .out = argument_of(call.out),
                                      .root = call.root,
                                      .is_out_of_place = call.in && has_one_part(verb),
                                      .function = &call.function};
  if (is_async) {
    return Request(start(group(), invocation));
  }
  run(group(), invocation);
  return {};
}

}  // namespace hocket
