// The collectives in which every byte has one reader. Relaying would only add copies, and would
// need sizes that only the two ends know, so each part goes straight to its reader.

#include "algorithms/algorithms.hpp"

namespace hocket::detail {

namespace {

/// By how many rounds a root's copy to itself gives way to, or gets ahead of, the others' parts. It
/// is the one step that needs nobody, so it belongs where the root would otherwise wait.
int offset_of_own(const Slice& own) {
  constexpr std::size_t most = 16;  // As many pieces as can be under way.
  return static_cast<int>(std::min(own.chunks() - 1, most));
}

}  // namespace

void plan_gather(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const Slice own = cutter.stream(call.input.count(0));
  if (rank != call.signature.root) {
    plan.send(0, own, Place::input(), {call.signature.root});
    return;
  }
  plan.copy(0, own, Place::input(), Place::output(rank));
  for (int peer = 0; peer < topology.size(); ++peer) {
    if (peer != rank) {
      plan.receive(offset_of_own(own), cutter.stream(call.output.count(peer)), peer,
                   Place::output(peer));
    }
  }
}

void plan_scatter(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const Slice own = cutter.stream(call.output.count(0));
  if (rank != call.signature.root) {
    plan.receive(0, own, call.signature.root, Place::output());
    return;
  }
  for (int peer = 0; peer < topology.size(); ++peer) {
    if (peer != rank) {
      plan.send(0, cutter.stream(call.input.count(peer)), Place::input(peer), {peer});
    }
  }
  plan.copy(offset_of_own(own), own, Place::input(rank), Place::output());
}

// In step d every rank sends to the rank d ahead of it, so no rank is everybody's target at once.
void plan_all_to_all(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const int size = topology.size();
  plan.copy(0, cutter.stream(call.input.count(rank), size), Place::input(rank),
            Place::output(rank));
  for (int distance = 1; distance < size; ++distance) {
    const int from = (rank + size - distance) % size;
    const int to = (rank + distance) % size;
    // The receive is listed first so that it does not wait for the send: all ranks would.
    plan.receive(0, cutter.stream(call.output.count(from), size), from, Place::output(from));
    plan.send(0, cutter.stream(call.input.count(to), size), Place::input(to), {to});
  }
}

}  // namespace hocket::detail
