// The collectives that give the same bytes to many ranks. They go down the tree, so the bytes reach
// a host once and are published there once.

#include "algorithms/algorithms.hpp"
#include "algorithms/tree.hpp"

namespace hocket::detail {

// On a network, a root that served every subtree itself would send a large message several times.
// So it deals the pieces out, each once, and the ranks that get them do the serving.
void plan_broadcast(const Problem& problem, PlanBuilder& plan) {
  const Signature& signature = problem.call.signature;
  const Topology& topology = problem.topology;
  const int root = signature.root;
  const Tree tree = problem.tree();
  const int receivers = (topology.host_count() > 1 ? topology.host_count() : topology.size()) - 1;
  if (topology.all_share_memory() || receivers == 1 || problem.cutter.is_small(signature.count)) {
    tree.spread_down(plan, problem.cutter.stream(signature.count), tree.anchored_at(root), 0,
                     Place::output());
    return;
  }

  std::vector<Shard> shards;
  for (int number = 0; number < tree.shard_count(); ++number) {
    const Shard shard{number, number, root, Shard::Reach::own_host};
    if (tree.top_holder(shard) != root) {
      shards.push_back(shard);
    }
  }
  auto shard = shards.begin();
  for (const Slice& slice : problem.cutter.deal(signature.count, static_cast<int>(shards.size()))) {
    const int server = tree.top_holder(*shard);
    if (problem.rank == root) {
      plan.send(0, slice, Place::output(), {server});
    } else if (problem.rank == server) {
      plan.receive(0, slice, root, Place::output());
    }
    tree.spread_down(plan, slice, *shard++, 1, Place::output());
  }
}

// Each host passes the pieces on to the next, so every port has one sender and carries the message
// once. The last host waits a piece for each before it, which the cutter keeps a small share.
void plan_broadcast_by_chain(const Problem& problem, PlanBuilder& plan) {
  const auto& [call, topology, rank, cutter] = problem;
  const int hosts = topology.host_count();
  const int root = call.signature.root;
  const Slice slice = *cutter.chain(call.signature.count, hosts);
  const auto link = [&](int place) {
    const int host = (problem.topology.host_of[root] + place) % hosts;
    return place == 0 ? root : problem.topology.hosts[host].front();
  };
  const int place = (topology.host_of[rank] - topology.host_of[root] + hosts) % hosts;
  if (rank == link(place) && place > 0) {
    plan.receive(place - 1, slice, link(place - 1), Place::output());
  }
  if (rank == link(place) && place + 1 < hosts) {
    plan.send_in_turn(place, 0, slice, Place::output(), link(place + 1), Pace::steady);
  }
  const Tree in_host = Tree::within_host(topology, rank);
  in_host.spread_down(plan, slice, in_host.anchored_at(link(place)), place, Place::output());
}

// One broadcast per rank. Every rank is a root, so the load is even without dealing anything out.
void plan_all_gather(const Problem& problem, PlanBuilder& plan) {
  const Tree tree = problem.tree();
  const auto slice_of = [&](int owner) {
    return problem.cutter.stream(problem.call.output.count(owner), problem.topology.size());
  };
  // The own part goes first: it fills the time that the others' first pieces are under way.
  plan.copy(0, slice_of(problem.rank), Place::input(), Place::output(problem.rank));
  for (int owner = 0; owner < problem.topology.size(); ++owner) {
    tree.spread_down(plan, slice_of(owner), tree.anchored_at(owner), 0, Place::output(owner),
                     Place::input());
  }
}

}  // namespace hocket::detail
