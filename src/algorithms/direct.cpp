// The collectives in which every byte has one reader. Relaying would only add copies, and would
// need sizes that only the two ends know, so each part goes straight to its reader.

#include <algorithm>
#include <numeric>

#include "algorithms/algorithms.hpp"

namespace hocket::detail {

namespace {

/// By how many rounds a root's copy to itself gives way to, or gets ahead of, the others' parts. It
/// is the one step that needs nobody, so it belongs where the root would otherwise wait.
int offset_of_own(const Slice& own) {
  constexpr std::size_t most = 16;  // As many pieces as can be under way.
  return static_cast<int>(std::min(own.chunks() - 1, most));
}

/// A part of a gather or a scatter. Among many hosts they all pass through the root's port.
Slice cut_for_root(const Problem& problem, std::size_t count) {
  const Topology& topology = problem.topology;
  return topology.host_count() > 2 ? problem.cutter.stream_in_turns(count, topology.largest_host)
                                   : problem.cutter.stream(count);
}

void send_part(const Problem& problem, PlanBuilder& plan, Place from, int to) {
  const Topology& topology = problem.topology;
  const bool is_paced =
      topology.host_count() > 2 && topology.host_of[to] != topology.host_of[problem.rank];
  plan.send_in_turn(0, 0, cut_for_root(problem, problem.call.input.count(from.part)), from, to,
                    is_paced ? Pace::steady : Pace::free);
}

}  // namespace

void plan_gather(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const Slice own = cutter.stream(call.input.count(0));
  if (rank != call.signature.root) {
    plan.set_share_of_port(1.0 / topology.largest_host);
    send_part(problem, plan, Place::input(), call.signature.root);
    return;
  }
  plan.copy(0, own, Place::input(), Place::output(rank));
  for (int peer = 0; peer < topology.size(); ++peer) {
    if (peer != rank) {
      plan.receive(offset_of_own(own), cut_for_root(problem, call.output.count(peer)), peer,
                   Place::output(peer));
    }
  }
}

void plan_scatter(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const Slice own = cutter.stream(call.output.count(0));
  if (rank != call.signature.root) {
    plan.receive(0, cut_for_root(problem, call.output.count(0)), call.signature.root,
                 Place::output());
    return;
  }
  for (int peer = 0; peer < topology.size(); ++peer) {
    if (peer != rank) {
      send_part(problem, plan, Place::input(peer), peer);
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

// Turns go by a circle that takes a rank from each host in turn, so that a host's ranks address the
// same other host at once.
void plan_all_to_all_in_turns(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const int size = topology.size();
  std::vector<int> circle(size);
  std::iota(circle.begin(), circle.end(), 0);
  std::ranges::sort(circle, {}, [&](int each) {
    return std::pair(problem.topology.index_in_host[each], problem.topology.host_of[each]);
  });
  const auto seat = static_cast<int>(std::ranges::find(circle, rank) - circle.begin());
  const auto cut = [&](std::size_t count) {
    return problem.cutter.stream_in_turns(count, problem.topology.largest_host);
  };

  plan.set_share_of_port(1.0 / topology.largest_host);
  plan.copy(0, cut(call.input.count(rank)), Place::input(rank), Place::output(rank));
  for (int distance = 1; distance < size; ++distance) {
    const int turn = turn_for(distance, size);
    const int from = circle[(seat + size - distance) % size];
    const int to = circle[(seat + distance) % size];
    plan.receive_in_turn(0, turn, cut(call.output.count(from)), from, Place::output(from));
    plan.send_in_turn(0, turn, cut(call.input.count(to)), Place::input(to), to,
                      topology.host_of[to] == topology.host_of[rank] ? Pace::free : Pace::in_turn);
  }
}

}  // namespace hocket::detail
