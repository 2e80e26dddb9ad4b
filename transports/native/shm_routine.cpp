#include "native/shm_routine.hpp"

#include <algorithm>
#include <array>

#include "base/thread.hpp"

namespace hocket::detail {

namespace {

bool is_one_hop(const Plan& plan) {
  const auto is_whole = [](const Step& step) { return step.slice.count(0) == step.slice.end; };
  return plan.rounds == 1 && plan.scratch_bytes == 0 &&
         std::ranges::all_of(plan.sends,
                             [&](const SendStep& step) {
                               return is_whole(step) && step.producer == SendStep::no_producer;
                             }) &&
         std::ranges::all_of(plan.receives, [&](const ReceiveStep& step) {
           return is_whole(step) && step.action != ReceiveStep::Action::fill_with_identity &&
                  std::ranges::none_of(step.sources, &Source::partial);
         });
}

}  // namespace

std::unique_ptr<ShmRoutine> ShmRoutine::make(const Plan& plan, const Call& call,
                                             ReduceKernel kernel, std::span<Link* const> links,
                                             PlanRunner& runner, ShmTransport& transport,
                                             bool is_crowded) {
  const auto link_to = [&](int peer) {
    return peer == Source::here ? nullptr : dynamic_cast<ShmLink*>(links[peer]);
  };
  if (!is_one_hop(plan) || !std::ranges::all_of(plan.peers, link_to)) {
    return nullptr;
  }
  const auto part_of = [&](const Step& step, const Place& place, int peer) {
    const auto count = static_cast<std::uint32_t>(step.slice.end);
    const auto bytes = static_cast<std::uint32_t>(count * element_size(call.signature.dtype));
    return Part{link_to(peer), place.space == Place::Space::output, place.part * bytes, count,
                bytes};
  };
  auto routine = std::make_unique<ShmRoutine>(plan, kernel, runner, transport, is_crowded);
  routine->call() = {call.signature, call.input, call.output};
  for (std::size_t index = 0; index < plan.sends.size(); ++index) {
    const SendStep& step = plan.sends[index];
    for (std::size_t reader = 0; reader < step.to.size(); ++reader) {
      routine->sends_.push_back({part_of(step, step.from, step.to[reader]), index, reader});
    }
  }
  for (const ReceiveStep& step : plan.receives) {
    Inbound& inbound = routine->receives_.emplace_back(Inbound{
        part_of(step, step.into, Source::here), {}, step.action == ReceiveStep::Action::reduce});
    for (const Source& source : step.sources) {
      inbound.sources.push_back(part_of(step, source.place, source.peer));
    }
  }
  return routine;
}

std::byte* ShmRoutine::address_of(const Part& part) {
  return (part.is_output ? call().output : call().input).first.data + part.offset;
}

Envelope ShmRoutine::envelope_of(const Part& part) {
  Envelope envelope{call().signature, static_cast<std::uint32_t>(call().sequence),
                    static_cast<std::uint32_t>(call().digest), part.bytes};
  envelope.signature.count = part.count;
  envelope.shape = call().dims.digest;
  return envelope;
}

bool ShmRoutine::send(const Outbound& message) {
  if (message.reader == 0) {
    publication_ = runner_.take_publication();
  }
  return message.part.link->send({.envelope = envelope_of(message.part),
                                  .payload = address_of(message.part),
                                  .publication = publication_,
                                  .is_swapped = plan_.swaps});
}

bool ShmRoutine::receive(const Inbound& step) {
  std::array<Operand, max_operands> operands;
  Operand* operand = operands.data();
  Envelope expected = envelope_of(step.into);
  for (const Part& source : step.sources) {
    if (source.link == nullptr) {
      *operand++ = {address_of(source), false};
    } else if (const Envelope* found = source.link->peek(); found && expected.admits(*found)) {
      call().dims.digest = expected.shape |= found->shape;
      *operand++ = {source.link->view(), false, source.link->rewrites_payload()};
    } else {
      return false;
    }
  }
  std::byte* result = address_of(step.into);
  if (step.is_reduction && step.into.count > 0) {
    kernel_({operands.data(), operand}, result, step.into.count, plan_.contributors);
  } else if (operands.front().data != result) {
    copy_bytes(result, operands.front().data, expected.length,
               operands.front().is_rewritten ? Stores::claiming : Stores::cached);
  }
  return std::ranges::all_of(step.sources, [](const Part& source) {
    return source.link == nullptr || source.link->release();
  });
}

[[gnu::flatten]] bool ShmRoutine::advance() {
  while (sent_ < sends_.size() && send(sends_[sent_])) {
    if (++sent_ == sends_.size() && plan_.swaps && plan_.contributors > 1) {
      // The peer is writing too. A look at its slot before then would take the line away from it.
      transport_.wake_peers();
      stop_speculation();
    }
  }
  const bool has_sent_all = sent_ == sends_.size();  // So no input is needed any more.
  while (has_sent_all && received_ < receives_.size() && receive(receives_[received_])) {
    ++received_;
  }
  transport_.wake_peers();
  return has_sent_all && received_ == receives_.size();
}

Idling ShmRoutine::idling() const {
  if (!is_crowded_) {
    return Idling::spin;
  }
  const auto needs_this_core = [](const Part& source) {
    return source.link != nullptr && !source.link->has_whole_message() &&
           source.link->may_share_core();
  };
  return sent_ < sends_.size() || std::ranges::any_of(receives_[received_].sources, needs_this_core)
             ? Idling::yield
             : Idling::spin_briefly;
}

void ShmRoutine::hand_over(const Call& copy) const {
  runner_.start(plan_, copy, kernel_);
  if (sent_ < sends_.size()) {
    runner_.skip(sends_[sent_].step, sends_[sent_].reader, 0);
  } else {
    runner_.skip(plan_.sends.size(), 0, received_);
  }
}

}  // namespace hocket::detail
