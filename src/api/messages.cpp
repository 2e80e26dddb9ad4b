// The members of Communicator between two ranks.

#include "api/calls.hpp"
#include "api/entry.hpp"
#include "api/group.hpp"

namespace hocket {

using detail::Verb;
using detail::Way;

namespace {

detail::TransferInvocation receive_of(Buffer out, const Claimed& message) {
  if (message.ticket == 0) {
    detail::refuse("recv: `message` is empty, expected one from claim");
  }
  return {.verb = Verb::recv,
          .data = argument_of(out),
          .peer = message.status.source,
          .tag = message.status.tag,
          .ticket = message.ticket};
}

}  // namespace

void Communicator::send(ConstBuffer in, int to, int tag) {
  detail::run_transfer(group(), {Verb::send, argument_of(in), to, tag});
}

Request Communicator::send_async(AsyncConstBuffer in, int to, int tag) {
  const detail::TransferInvocation send{Verb::send, argument_of(in), to, tag};
  return detail::try_to_pass(group(), send) ? Request()
                                            : Request(detail::start_transfers(group(), {&send, 1}));
}

void Communicator::deliver(ConstBuffer in, int to, int tag) {
  detail::run_transfer(group(), {Verb::send, argument_of(in), to, tag, Way::delivering});
}

Request Communicator::deliver_async(AsyncConstBuffer in, int to, int tag) {
  return Request(detail::start_transfers(
      group(), {{{Verb::send, argument_of(in), to, tag, Way::delivering}}}));
}

Status Communicator::recv(Buffer out, int from, int tag) {
  return detail::run_transfer(group(), {Verb::recv, argument_of(out), from, tag});
}

Request Communicator::recv_async(Buffer out, int from, int tag) {
  return Request(detail::start_transfers(group(), {{{Verb::recv, argument_of(out), from, tag}}}));
}

Status Communicator::recv(Buffer out, const Claimed& message) {
  return detail::run_transfer(group(), receive_of(out, message));
}

Request Communicator::recv_async(Buffer out, const Claimed& message) {
  return Request(detail::start_transfers(group(), {{receive_of(out, message)}}));
}

Status Communicator::probe(int from, int tag) {
  return detail::run_probe(group(), {Verb::probe, {}, from, tag}).status;
}

std::optional<Status> Communicator::try_probe(int from, int tag) {
  const std::optional<Claimed> found = detail::try_probe(group(), {Verb::probe, {}, from, tag});
  return found ? std::optional(found->status) : std::nullopt;
}

Claimed Communicator::claim(int from, int tag) {
  return detail::run_probe(group(), {Verb::probe, {}, from, tag, Way::claiming});
}

std::optional<Claimed> Communicator::try_claim(int from, int tag) {
  return detail::try_probe(group(), {Verb::probe, {}, from, tag, Way::claiming});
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
