#include "native/plan_runner.hpp"

#include <algorithm>
#include <array>

#include "kernels/identity.hpp"

namespace hocket::detail {

namespace {

/// Between two bursts, sleeping peers are woken and other threads get their turn.
constexpr int steps_per_burst = 8;

}  // namespace

template <class Steps>
void PlanRunner::skip_idle(Cursor& cursor, const Steps& steps) const {
  if (plan_->rounds == 1) {  // No step is idle.
    if (steps.begin() + cursor.index == steps.end()) {
      cursor = {1, 0};
    }
    return;
  }
  for (; cursor.round < plan_->rounds; cursor = {cursor.round + 1, 0}) {
    for (; cursor.index < steps.size(); ++cursor.index) {
      const Step& step = steps[cursor.index];
      if (cursor.round >= step.lag && cursor.round - step.lag < step.chunks) {
        return;
      }
    }
  }
}

void PlanRunner::start(const Plan& plan, const Call& call, ReduceKernel kernel) {
  plan_ = &plan;
  call_ = &call;
  kernel_ = kernel;
  element_bytes_ = element_size(call.signature.dtype);
  partial_bytes_ = partial_element_size(call.signature.dtype, call.signature.op);
  sending_ = receiving_ = {};
  skip_idle(sending_, plan.sends);
  skip_idle(receiving_, plan.receives);
  envelope_ = {call.signature, static_cast<std::uint32_t>(call.sequence),
               static_cast<std::uint32_t>(call.digest)};
  envelope_.signature.traits &= ~trait::uneven;
  envelope_.shape = call.dims.digest;
  pacer_.start(plan.share_of_port);
  if (scratch_.size() < plan.scratch_bytes) [[unlikely]] {
    scratch_.resize(plan.scratch_bytes);
  }
}

void PlanRunner::skip(std::size_t sends, std::size_t readers, std::size_t receives) {
  sending_ = {0, sends};
  readers_served_ = readers;
  receiving_ = {0, receives};
  skip_idle(sending_, plan_->sends);
  skip_idle(receiving_, plan_->receives);
}

[[gnu::flatten]] Progress PlanRunner::advance() {
  Progress progress = Progress::stalled;
  for (int burst = 0; burst < steps_per_burst; ++burst) {
    const bool sent = sending_.round < plan_->rounds && try_send();
    const bool received = receiving_.round < plan_->rounds && try_receive();
    if (sending_.round == plan_->rounds && receiving_.round == plan_->rounds) {
      if (!plan_->may_lend ||
          std::ranges::none_of(plan_->peers, [&](int peer) { return borrows(peer); })) {
        return Progress::finished;
      }
    }
    if (!sent && !received) {
      break;
    }
    progress = Progress::moved;
  }
  return progress;
}

Envelope PlanRunner::envelope_for(const Slice& slice, std::size_t count, bool partial) const {
  Envelope envelope = envelope_;
  envelope.signature.count = slice.whole;
  envelope.length = static_cast<std::uint32_t>(count * (partial ? partial_bytes_ : element_bytes_));
  return envelope;
}

std::byte* PlanRunner::address_of(const Place& place, const Slice& slice, std::size_t chunk) {
  if (place.space >= Place::Space::scratch) {
    return scratch_.data() + place.scratch_offset +
           (chunk % place.depth * slice.piece * partial_bytes_);
  }
  const Parts& parts = place.space == Place::Space::input ? call_->input : call_->output;
  return parts.data(place.part, element_bytes_) + (slice.start(chunk) * element_bytes_);
}

std::span<const std::byte> PlanRunner::part_around(const std::byte* byte) const {
  const auto part_at = [&](const Place& place) -> std::span<const std::byte> {
    const Parts& parts = place.space == Place::Space::input ? call_->input : call_->output;
    if (place.space >= Place::Space::scratch) {
      return scratch_;
    }
    return {parts.data(place.part, element_bytes_), parts.count(place.part) * element_bytes_};
  };
  for (const std::span<const std::byte> part :
       {sending_.round < plan_->rounds ? part_at(plan_->sends[sending_.index].from)
                                       : std::span<const std::byte>(),
        receiving_.round < plan_->rounds ? part_at(plan_->receives[receiving_.index].into)
                                         : std::span<const std::byte>()}) {
    if (part.data() <= byte && byte < std::to_address(part.end())) {
      return part;
    }
  }
  return {};
}

[[gnu::noinline]] bool PlanRunner::is_in_pace() {
  const bool has_received_all = receiving_.round == plan_->rounds;
  const std::size_t index = has_received_all ? 0 : plan_->receives[receiving_.index].earlier_sends;
  return pacer_.allows_more(position_of({receiving_.round, index}));
}

bool PlanRunner::try_send() {
  const SendStep& step = plan_->sends[sending_.index];
  const std::size_t chunk = sending_.round - step.lag;
  if (step.producer != SendStep::no_producer) {
    const auto producer = static_cast<std::size_t>(step.producer);
    if (receiving_ <= Cursor{chunk + plan_->receives[producer].lag, producer}) {
      return false;
    }
  }
  if (step.pace != Pace::free && !is_in_pace()) [[unlikely]] {
    return false;
  }
  const Outgoing message{
      envelope_for(step.slice, step.slice.count(chunk), step.from.is_partial()),
      address_of(step.from, step.slice, chunk),
      publication_,
      step.may_lend && plan_->may_lend && step.from.space < Place::Space::scratch,
      plan_->swaps,
      call_->input.first.data == call_->output.first.data,
      step.pace == Pace::in_turn};
  const std::size_t served_before = readers_served_;
  for (; readers_served_ < step.to.size(); ++readers_served_) {
    Link* link = links_[step.to[readers_served_]];
    if (link == nullptr || !link->send(message)) {
      return readers_served_ > served_before;
    }
  }
  if (step.pace != Pace::free) [[unlikely]] {
    pacer_.note_sent(position_of(sending_), message.envelope.length, *links_[step.to.front()]);
  }
  readers_served_ = 0;
  ++publication_;
  ++sending_.index;
  skip_idle(sending_, plan_->sends);
  return true;
}

bool PlanRunner::try_receive() {
  const ReceiveStep& step = plan_->receives[receiving_.index];
  const std::size_t chunk = receiving_.round - step.lag;
  if (!(step.action == ReceiveStep::Action::copy ? try_copy(step, chunk)
                                                 : try_reduce(step, chunk))) {
    return false;
  }
  ++receiving_.index;
  skip_idle(receiving_, plan_->receives);
  return true;
}

bool PlanRunner::may_overwrite(const ReceiveStep& step) const {
  return sending_ >= Cursor{receiving_.round, step.earlier_sends};
}

Link* PlanRunner::link_with_message(const Source& source, const Slice& slice, std::size_t count) {
  Link* link = links_[source.peer];
  const Envelope* found = link != nullptr ? link->peek() : nullptr;
  if (found == nullptr) {
    return nullptr;
  }
  if (const Envelope expected = envelope_for(slice, count, source.partial);
      !expected.admits(*found)) [[unlikely]] {
    misfit_ = {source.peer, expected, *found};
    return nullptr;
  }
  envelope_.shape |= found->shape;
  return link;
}

bool PlanRunner::try_copy(const ReceiveStep& step, std::size_t chunk) {
  const Source& source = step.sources.front();
  const std::size_t count = step.slice.count(chunk);
  std::byte* destination = address_of(step.into, step.slice, chunk);
  if (source.peer != Source::here) {
    Link* link = link_with_message(source, step.slice, count);
    return link != nullptr && may_overwrite(step) && link->take(destination, plan_->stores);
  }
  if (!may_overwrite(step)) {
    return false;
  }
  const std::byte* origin = address_of(source.place, step.slice, chunk);
  if (origin != destination) {
    AdaptiveCopy& copy = plan_->stores == Stores::streaming ? fill_large_output_ : fill_output_;
    copy(destination, origin, count * element_bytes_);
  }
  return true;
}

bool PlanRunner::try_reduce(const ReceiveStep& step, std::size_t chunk) {
  const std::size_t count = step.slice.count(chunk);
  std::array<Operand, max_operands> operands;
  std::size_t gathered = 0;
  // Every source is polled even when one is missing: its sender may be waiting for us to read.
  for (const Source& source : step.sources) {
    if (source.peer == Source::here) {
      operands[gathered++] = {address_of(source.place, step.slice, chunk), source.partial};
    } else if (Link* link = link_with_message(source, step.slice, count)) {
      if (const std::byte* payload = link->view()) {
        operands[gathered++] = {payload, source.partial, link->rewrites_payload()};
      }
    }
  }
  if (gathered < step.sources.size() || !may_overwrite(step)) {
    return false;
  }
  std::byte* result = address_of(step.into, step.slice, chunk);
  if (step.action == ReceiveStep::Action::fill_with_identity) [[unlikely]] {
    fill_with_identity(call_->signature.dtype, call_->signature.op, result, count);
  } else if (count > 0) {
    crew_.reduce(kernel_, call_->signature.dtype, call_->signature.op, {operands.data(), gathered},
                 result, count, step.into.is_partial() ? unfinished : plan_->contributors);
  }
  for (const Source& source : step.sources) {
    if (source.peer == Source::here) {
      continue;
    }
    Link& link = *links_[source.peer];
    if (plan_->returns_results && plan_->may_lend) {
      link.deposit(result);
    }
    if (!link.release()) {
      return false;  // That link shows nothing more, so the run stalls until the cause is known.
    }
  }
  return true;
}

bool PlanRunner::borrows(int peer) const {
  return links_[peer] != nullptr && links_[peer]->has_loans();
}

bool PlanRunner::waits_only_for_other_cores() const {
  if (plan_ == nullptr || receiving_.round > 0 || sending_.round == 0 || plan_->rounds > 1) {
    return false;
  }
  return std::ranges::none_of(plan_->receives[receiving_.index].sources, [&](const Source& source) {
    Link* link = source.peer == Source::here ? nullptr : links_[source.peer];
    return link != nullptr && !link->has_whole_message() && link->may_share_core();
  });
}

std::vector<int> PlanRunner::awaited() const {
  std::vector<int> peers;
  // A receive that is held up by our own sends is not its source's fault.
  if (receiving_.round < plan_->rounds && may_overwrite(plan_->receives[receiving_.index])) {
    for (const Source& source : plan_->receives[receiving_.index].sources) {
      Link* link = source.peer == Source::here ? nullptr : links_[source.peer];
      if (source.peer != Source::here && (link == nullptr || !link->has_whole_message())) {
        peers.push_back(source.peer);
      }
    }
  }
  if (peers.empty() && sending_.round < plan_->rounds) {
    peers.push_back(plan_->sends[sending_.index].to[readers_served_]);
  }
  if (peers.empty()) {
    std::ranges::copy_if(plan_->peers, std::back_inserter(peers),
                         [&](int peer) { return borrows(peer); });
  }
  return peers;
}

}  // namespace hocket::detail
