// The collectives that reduce. All of them go up the same tree, which is why an element's result
// does not depend on the message it is part of.

#include "algorithms/algorithms.hpp"
#include "algorithms/tree.hpp"
#include "kernels/reduce.hpp"

namespace hocket::detail {

// A small message is one shard and ends in an exchange, for the fewest hops. A large one is cut
// into shards, and each rank reduces its own and hands the results back: on one host that moves
// 2 (n - 1) / n of the message per rank, which is the least possible.
//
// Between two subtrees an exchange moves no more than that, so it serves at any size, unless the
// values travel widened or could be used where they lie.
void plan_all_reduce(const Problem& problem, PlanBuilder& plan) {
  const Signature& signature = problem.call.signature;
  const Tree tree = problem.tree();
  const bool small = problem.cutter.is_small(signature.count);
  const bool widened = tree.height() > 1 && partial_element_size(signature.dtype, signature.op) >
                                                element_size(signature.dtype);
  // Over a fabric, lending pays once there are pieces to keep in flight.
  const bool is_one_piece =
      signature.count * element_size(signature.dtype) <= problem.cutter.medium().largest_piece;
  const bool in_place = (problem.topology.lending && problem.topology.all_share_memory()) ||
                        (problem.topology.has_fabric && !is_one_piece);
  const bool exchange = small || (tree.top_fan_in() == 2 && !widened && !in_place);
  const bool one_shard = small || (exchange && tree.height() == 1);

  if (!exchange && tree.height() == 1) {
    plan.note_returns_results();
  }

  int number = 0;
  for (const Slice& slice :
       problem.cutter.deal(signature.count, one_shard ? 1 : tree.shard_count())) {
    const Shard shard = Shard::numbered(number++);
    if (exchange) {
      tree.reduce_by_exchange(plan, slice, shard, Place::input(), Place::output());
    } else {
      tree.reduce_up(plan, slice, shard, Place::input(), Place::output());
      tree.spread_down(plan, slice, shard, tree.height(), Place::output());
    }
  }
}

// The root works the top of every shard, so no other rank needs room for the result. Below it the
// shards share out the work.
void plan_reduce(const Problem& problem, PlanBuilder& plan) {
  const Signature& signature = problem.call.signature;
  const Tree tree = problem.tree();
  const std::vector<Slice> slices = tree.height() == 1
                                        ? std::vector{problem.cutter.stream(signature.count)}
                                        : problem.cutter.deal(signature.count, tree.shard_count());
  int number = 0;
  for (const Slice& slice : slices) {
    Shard shard = Shard::numbered(number++);
    shard.anchor = signature.root;
    tree.reduce_up(plan, slice, shard, Place::input(), Place::output());
  }
}

// One reduction per rank, anchored there. On one host this is a direct exchange; across hosts each
// part leaves a host once, already summed.
void plan_reduce_scatter(const Problem& problem, PlanBuilder& plan) {
  const Tree tree = problem.tree();
  const int size = problem.topology.size();
  for (int owner = 0; owner < size; ++owner) {
    const Slice slice = problem.cutter.stream(problem.call.input.count(owner), size);
    tree.reduce_up(plan, slice, tree.anchored_at(owner), Place::input(owner), Place::output());
  }
}

}  // namespace hocket::detail
