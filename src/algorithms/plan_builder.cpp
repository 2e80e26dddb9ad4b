#include "algorithms/plan_builder.hpp"

#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

std::vector<int> peers_of(const Plan& plan) {
  std::set<int> peers;
  for (const SendStep& step : plan.sends) {
    peers.insert(step.to.begin(), step.to.end());
  }
  for (const ReceiveStep& step : plan.receives) {
    for (const Source& source : step.sources) {
      peers.insert(source.peer);
    }
  }
  peers.erase(Source::here);
  return {peers.begin(), peers.end()};
}

}  // namespace

PlanBuilder::Stage& PlanBuilder::stage_at(int stage) {
  if (stage >= std::ssize(stages_)) {
    stages_.resize(stage + 1);
  }
  return stages_[stage];
}

void PlanBuilder::send(int stage, Slice slice, Place from, std::vector<int> to) {
  if (!to.empty()) {
    chunks_ = std::max(chunks_, slice.chunks());
    stage_at(stage).sends.push_back({{slice, 0, slice.chunks()}, from, std::move(to)});
  }
}

void PlanBuilder::send_before_overwriting(int stage, Slice slice, Place from, std::vector<int> to) {
  if (!to.empty()) {
    send(stage, slice, from, std::move(to));
    stage_at(stage).sends.back().may_lend = false;
  }
}

void PlanBuilder::receive(int stage, Slice slice, int from, Place into) {
  add_receive(stage, slice, ReceiveStep::Action::copy, {{.peer = from}}, into);
}

void PlanBuilder::copy(int stage, Slice slice, Place from, Place into) {
  add_receive(stage, slice, ReceiveStep::Action::copy, {Source::local(from)}, into);
}

void PlanBuilder::reduce(int stage, Slice slice, std::vector<Source> sources, Place into) {
  add_receive(stage, slice, ReceiveStep::Action::reduce, std::move(sources), into);
}

void PlanBuilder::fill_with_identity(int stage, Slice slice, Place into) {
  add_receive(stage, slice, ReceiveStep::Action::fill_with_identity, {}, into);
}

void PlanBuilder::add_receive(int stage, Slice slice, ReceiveStep::Action action,
                              std::vector<Source> sources, Place into) {
  chunks_ = std::max(chunks_, slice.chunks());
  Stage& steps = stage_at(stage);
  steps.receives.push_back(
      {{slice, 0, slice.chunks()}, action, into, std::move(sources), steps.sends.size()});
}

Place PlanBuilder::scratch(Slice slice, int written_in, int read_in) {
  const std::size_t depth = std::min<std::size_t>(read_in - written_in + 1, slice.chunks());
  const Place place{Place::Space::scratch, 0, scratch_bytes_, depth};
  // Never empty, so that the offset tells one place from another.
  scratch_bytes_ += std::max<std::size_t>(depth * slice.piece * partial_element_size(dtype_), 64);
  return place;
}

Plan PlanBuilder::finish() && {
  const auto address = [](const Place& place, const Slice& slice) {
    return std::tuple(place.space, place.part, place.scratch_offset, slice.first);
  };
  std::map<decltype(address({}, {})), int> last_writer;

  Plan plan{.returns_results = returns_results_,
            .contributors = contributors_,
            .scratch_bytes = scratch_bytes_};
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    const std::size_t sends_before_stage = plan.sends.size();
    for (SendStep& step : stages_[stage].sends) {
      step.lag = stage;
      if (const auto writer = last_writer.find(address(step.from, step.slice));
          writer != last_writer.end()) {
        step.producer = writer->second;
      }
      plan.sends.push_back(std::move(step));
    }
    for (ReceiveStep& step : stages_[stage].receives) {
      step.lag = stage;
      step.earlier_sends += sends_before_stage;
      last_writer[address(step.into, step.slice)] = static_cast<int>(plan.receives.size());
      plan.receives.push_back(std::move(step));
    }
  }

  plan.peers = peers_of(plan);
  if (chunks_ > 1) {
    plan.rounds = chunks_ + stages_.size() - 1;
    return plan;
  }
  // With one chunk the order is the same without lags, and one round is quicker to walk.
  for (SendStep& step : plan.sends) {
    step.lag = 0;
  }
  for (ReceiveStep& step : plan.receives) {
    step.lag = 0;
  }
  return plan;
}

}  // namespace hocket::detail
