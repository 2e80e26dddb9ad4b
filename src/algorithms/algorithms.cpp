#include "algorithms/algorithms.hpp"

#include <algorithm>
#include <utility>

namespace hocket::detail {

namespace {

auto algorithm_for(Verb verb) {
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

Plan make_plan(const Call& call, const Topology& topology, int rank, const Medium& medium) {
  const Problem problem{call, topology, rank, Cutter(medium, call.signature.dtype)};
  PlanBuilder plan(call.signature.dtype);
  plan.set_contributors(topology.size());
  if (topology.size() == 1 && !is_scan(call.signature.verb)) {
    plan.copy(0, problem.cutter.stream(call.input.count(0)), Place::input(), Place::output());
  } else {
    algorithm_for(call.signature.verb)(problem, plan);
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
