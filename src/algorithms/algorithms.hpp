#pragma once

#include "algorithms/cutting.hpp"
#include "algorithms/plan_builder.hpp"
#include "algorithms/topology.hpp"
#include "algorithms/tree.hpp"
#include "call/call.hpp"

namespace hocket::detail {

/// One rank's plan for `call`. It depends on the signature and the parts' sizes, not on addresses.
Plan make_plan(const Call& call, const Topology& topology, int rank, const Medium& medium);

/// Whether its hosts are many enough, and it is large enough, for ports to be the limit.
bool takes_turns(const Call& call, const Topology& topology, const Medium& medium);

/// What an algorithm is given. The group has two ranks or more.
struct Problem {
  const Call& call;
  const Topology& topology;
  int rank;
  Cutter cutter;

  /// The signature's count must be the same on every rank.
  [[nodiscard]] Tree tree() const {
    const bool is_small = cutter.is_small(call.signature.count);
    return {topology, rank, is_small ? Tree::Aim::fewest_hops : Tree::Aim::fewest_bytes};
  }
};

void plan_all_reduce(const Problem& problem, PlanBuilder& plan);
void plan_reduce(const Problem& problem, PlanBuilder& plan);
void plan_reduce_scatter(const Problem& problem, PlanBuilder& plan);
/// Also the exclusive one, and for a group of any size.
void plan_scan(const Problem& problem, PlanBuilder& plan);
void plan_broadcast(const Problem& problem, PlanBuilder& plan);
void plan_all_gather(const Problem& problem, PlanBuilder& plan);
void plan_gather(const Problem& problem, PlanBuilder& plan);
void plan_scatter(const Problem& problem, PlanBuilder& plan);
void plan_all_to_all(const Problem& problem, PlanBuilder& plan);

// For calls that take turns.
void plan_on_many_hosts(const Problem& problem, PlanBuilder& plan);
void plan_broadcast_by_chain(const Problem& problem, PlanBuilder& plan);
void plan_all_to_all_in_turns(const Problem& problem, PlanBuilder& plan);

}  // namespace hocket::detail
