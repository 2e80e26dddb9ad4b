#include "algorithms/plan_builder.hpp"

#include <algorithm>
#include <limits>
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

/// A plan writes each place once, and only a later stage sends from it.
void find_producers(Plan& plan) {
  const auto address = [](const Place& place, const Slice& slice) {
    return std::tuple(place.space, place.part, place.scratch_offset, slice.first);
  };
  std::map<decltype(address({}, {})), int> writers;
  for (int index = 0; const ReceiveStep& step : plan.receives) {
    writers[address(step.into, step.slice)] = index++;
  }
  for (SendStep& step : plan.sends) {
    const auto writer = writers.find(address(step.from, step.slice));
    if (writer != writers.end() && plan.receives[writer->second].lag < step.lag) {
      step.producer = writer->second;
    }
  }
}

Step step_of(int stage, Slice slice) {
  return {slice, static_cast<std::size_t>(stage), slice.chunks()};
}

}  // namespace

void PlanBuilder::send(int stage, Slice slice, Place from, std::vector<int> to) {
  if (!to.empty()) {
    entries_.push_back({0, SendStep{step_of(stage, slice), from, std::move(to)}});
  }
}

void PlanBuilder::send_before_overwriting(int stage, Slice slice, Place from, std::vector<int> to) {
  if (!to.empty()) {
    send(stage, slice, from, std::move(to));
    std::get<SendStep>(entries_.back().step).may_lend = false;
  }
}

void PlanBuilder::send_in_turn(int stage, int turn, Slice slice, Place from, int to, Pace pace) {
  SendStep step{step_of(stage, slice), from, {to}};
  step.pace = pace;
  entries_.push_back({turn, std::move(step)});
}

void PlanBuilder::receive(int stage, Slice slice, int from, Place into) {
  receive_in_turn(stage, 0, slice, from, into);
}

void PlanBuilder::receive_in_turn(int stage, int turn, Slice slice, int from, Place into) {
  add_receive(stage, turn, slice, ReceiveStep::Action::copy, {{from, into.is_partial()}}, into);
}

void PlanBuilder::copy(int stage, Slice slice, Place from, Place into) {
  add_receive(stage, 0, slice, ReceiveStep::Action::copy, {Source::local(from)}, into);
}

void PlanBuilder::reduce(int stage, Slice slice, std::vector<Source> sources, Place into) {
  add_receive(stage, 0, slice, ReceiveStep::Action::reduce, std::move(sources), into);
}

void PlanBuilder::reduce_after_turns(int stage, Slice slice, std::vector<Source> sources,
                                     Place into) {
  add_receive(stage, std::numeric_limits<int>::max(), slice, ReceiveStep::Action::reduce,
              std::move(sources), into);
}

void PlanBuilder::fill_with_identity(int stage, Slice slice, Place into) {
  add_receive(stage, 0, slice, ReceiveStep::Action::fill_with_identity, {}, into);
}

void PlanBuilder::add_receive(int stage, int turn, Slice slice, ReceiveStep::Action action,
                              std::vector<Source> sources, Place into) {
  entries_.push_back({turn, ReceiveStep{step_of(stage, slice), action, into, std::move(sources)}});
}

Place PlanBuilder::scratch(Slice slice, int written_in, int read_in) {
  const std::size_t depth = std::min<std::size_t>(read_in - written_in + 1, slice.chunks());
  const Place place{Place::Space::scratch, 0, plan_.scratch_bytes, depth};
  // Never empty, so that the offset tells one place from another.
  plan_.scratch_bytes += std::max<std::size_t>(depth * slice.piece * partial_bytes_, 64);
  return place;
}

Place PlanBuilder::staging(Slice slice, int written_in, int read_in) {
  Place place = scratch(slice, written_in, read_in);
  place.space = Place::Space::staging;
  return place;
}

Plan PlanBuilder::finish() && {
  std::ranges::stable_sort(entries_, {}, [&](const Entry& entry) {
    const std::size_t lag = std::visit([](const Step& step) { return step.lag; }, entry.step);
    return std::pair(entry.turn, lag);
  });
  std::size_t chunks = 1;
  bool has_turns = false;
  for (Entry& entry : entries_) {
    has_turns = has_turns || entry.turn != 0;
    std::visit(
        [&](const Step& step) {
          chunks = std::max(chunks, step.chunks);
          plan_.rounds = std::max(plan_.rounds, step.lag + step.chunks);
        },
        entry.step);
    if (auto* send = std::get_if<SendStep>(&entry.step)) {
      plan_.sends.push_back(std::move(*send));
    } else {
      plan_.receives.push_back(std::move(std::get<ReceiveStep>(entry.step)));
      plan_.receives.back().earlier_sends = plan_.sends.size();
    }
  }
  find_producers(plan_);
  plan_.peers = peers_of(plan_);

  // With one chunk and no turns the order is the same without lags, and one round is quicker to
  // walk.
  if (chunks == 1 && !has_turns) {
    plan_.rounds = 1;
    for (SendStep& step : plan_.sends) {
      step.lag = 0;
    }
    for (ReceiveStep& step : plan_.receives) {
      step.lag = 0;
    }
  }
  return std::move(plan_);
}

}  // namespace hocket::detail
