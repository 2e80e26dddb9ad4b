#include "algorithms/algorithms.hpp"
#include "kernels/reduce.hpp"

#include <algorithm>
#include <utility>

#include "algorithms/division.hpp"

namespace hocket::detail {

namespace {

auto algorithm_for(const Problem& problem) {
  const Verb verb = problem.call.signature.verb;
  if (takes_turns(problem.call, problem.topology, problem.cutter.medium())) {
    if (verb == Verb::all_to_all) {
      return plan_all_to_all_in_turns;
    }
    const bool fills_chain =
        verb == Verb::broadcast &&
        problem.cutter.chain(problem.call.signature.count, problem.topology.host_count());
    return fills_chain ? plan_broadcast_by_chain : plan_on_many_hosts;
  }
  switch (verb) {
    case Verb::reduce:
      return plan_reduce;
    case Verb::reduce_scatter:
      return plan_reduce_scatter;
    case Verb::scan:
    case Verb::exclusive_scan:
      return plan_scan;
    case Verb::broadcast:
      return plan_broadcast;
    case Verb::all_gather:
    case Verb::split:
      return plan_all_gather;
    case Verb::gather:
      return plan_gather;
    case Verb::scatter:
      return plan_scatter;
    case Verb::all_to_all:
      return plan_all_to_all;
    default:  // A barrier is an all_reduce of nothing.
      return plan_all_reduce;
  }
}

std::size_t bytes_copied_by(const Plan& plan, DType dtype) {
  std::size_t count = 0;
  for (const ReceiveStep& step : plan.receives) {
    count += step.slice.end;
  }
  return count * element_size(dtype);
}

/// Whether two ranks send each other the same amount, piece for piece. Both come to one answer.
bool is_swap(const Plan& plan, const Topology& topology) {
  const auto is_remote = [](const ReceiveStep& step) {
    return std::ranges::any_of(step.sources,
                               [](const Source& source) { return source.peer != Source::here; });
  };
  if (topology.size() != 2 || plan.sends.size() != 1 ||
      std::ranges::count_if(plan.receives, is_remote) != 1) {
    return false;
  }
  const Step& sent = plan.sends.front();
  const Step& received = *std::ranges::find_if(plan.receives, is_remote);
  return sent.slice == received.slice && sent.lag == received.lag;
}

}  // namespace

bool takes_turns(const Call& call, const Topology& topology, const Medium& medium) {
  const Verb verb = call.signature.verb;
  const bool sums_or_spreads = (has_one_part(verb) && !is_scan(verb)) ||
                               verb == Verb::reduce_scatter || verb == Verb::all_gather;
  if (topology.host_count() < 3 || (!sums_or_spreads && verb != Verb::all_to_all)) {
    return false;
  }
  // No rank knows all the sizes of an all_to_all.
  return !sums_or_spreads || Division::suits(call, topology, medium);
}

Plan make_plan(const Call& call, const Topology& topology, int rank, const Medium& medium) {
  const Problem problem{call, topology, rank,
                        Cutter(medium, call.signature.dtype, call.signature.op)};
  PlanBuilder plan(partial_element_size(call.signature.dtype, call.signature.op));
  plan.set_contributors(topology.size());
  if (topology.size() == 1 && !is_scan(call.signature.verb)) {
    plan.copy(0, problem.cutter.stream(call.input.count(0)), Place::input(), Place::output());
  } else {
    algorithm_for(problem)(problem, plan);
  }
  Plan finished = std::move(plan).finish();
  finished.may_lend = topology.lending;
  finished.swaps =
      !topology.lending && !is_scan(call.signature.verb) && is_swap(finished, topology);
  if (topology.all_share_memory() && call.signature.verb != Verb::all_reduce) {
    // Elsewhere the output has just been read, or is about to be passed on.
    finished.stores = stores_for(bytes_copied_by(finished, call.signature.dtype));
  }
  return finished;
}

}  // namespace hocket::detail
