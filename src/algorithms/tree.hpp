#pragma once

#include <vector>

#include "algorithms/plan_builder.hpp"
#include "algorithms/topology.hpp"

namespace hocket::detail {

/// Says which rank does the work of each node of the tree. The shards of a message choose
/// differently, which spreads the work and the traffic without changing the order of reduction.
struct Shard {
  static constexpr int no_anchor = -1;
  enum class Reach { everywhere, own_host };

  int local = 0;  ///< Picks among the ranks of a host.
  int host = 0;   ///< Picks among hosts.
  /// A rank that works the nodes above it: all of them, or those that fall to its host.
  int anchor = no_anchor;
  Reach reach = Reach::everywhere;

  static Shard numbered(int number) { return {number, number}; }
};

/// The fixed tree over a host's ranks and then over hosts, as far as one rank has to know it.
///
/// A node joins several subtrees at once. They are aligned runs whose length is a power of two, so
/// reducing node by node gives the same bits as the binary tree, whatever the fan-in.
class Tree {
 public:
  /// With `fewest_bytes`, nodes also end where NUMA nodes and sockets do, at the price of a hop.
  enum class Aim { fewest_hops, fewest_bytes };

  /// The group must have two ranks or more.
  Tree(const Topology& topology, int rank, Aim aim);
  /// Only the part below this rank's host, which has no node if the rank is alone there.
  static Tree within_host(const Topology& topology, int rank);

  [[nodiscard]] int top_fan_in() const { return static_cast<int>(levels_.back().children.size()); }
  /// How many stages the way up takes, and likewise the way down.
  [[nodiscard]] int height() const { return levels_.back().stage + 1; }
  [[nodiscard]] int height_of_tallest_host() const { return height_of_tallest_host_; }
  /// How many shards give every rank and every host an even share.
  [[nodiscard]] int shard_count() const;
  [[nodiscard]] Shard anchored_at(int rank) const;
  [[nodiscard]] int top_holder(const Shard& shard) const {
    return holder(levels_.back().whole, shard);
  }

  /// Reduces every rank's `from` into the top holder's `into`, starting in stage 0.
  void reduce_up(PlanBuilder& plan, Slice slice, const Shard& shard, Place from, Place into) const;
  /// Copies the top holder's data to every other rank's `into`, starting in `first_stage`. The
  /// anchor has the data already, in `at_anchor`.
  void spread_down(PlanBuilder& plan, Slice slice, const Shard& shard, int first_stage, Place into,
                   Place at_anchor = Place::output()) const;
  /// Both in one, a stage shorter: the top node's children swap their values and each reduces.
  /// Among more than eight hosts, so do the children of those.
  void reduce_by_exchange(PlanBuilder& plan, Slice slice, const Shard& shard, Place from,
                          Place into) const;

 private:
  /// A run of hosts, or a run of the ranks of one host.
  struct Subtree {
    int first = 0;
    int length = 0;
    int host = -1;  ///< Negative for a run of hosts.
  };
  /// An ancestor of this rank.
  struct Level {
    int stage = 0;
    Subtree whole;
    std::vector<Subtree> children;
    int own_child = 0;
  };

  void add_levels(int first_stage, Subtree all, int own_index, const std::vector<int>& spans);
  [[nodiscard]] bool contains(const Subtree& subtree, int rank) const;
  [[nodiscard]] int holder(const Subtree& subtree, const Shard& shard) const;
  [[nodiscard]] std::vector<Source> operands(const Level& level, const Shard& shard,
                                             Place own) const;
  Place reduce_below(int stage, PlanBuilder& plan, Slice slice, const Shard& shard,
                     Place from) const;
  void exchange(PlanBuilder& plan, Slice slice, const Shard& shard, const Level& level, Place own,
                Place into) const;
  void exchange_with_cousins(PlanBuilder& plan, Slice slice, const Shard& shard, Place own,
                             Place into) const;
  void join(PlanBuilder& plan, Slice slice, const Shard& shard, const Level& level, Place own,
            Place into) const;
  void spread_from(PlanBuilder& plan, Slice slice, const Shard& shard, int first_stage, Place into,
                   Place at_anchor, int top_level, int distributor) const;

  const Topology& topology_;
  int rank_;
  int height_of_tallest_host_ = 0;
  std::vector<Level> levels_;  ///< Bottom up. Nodes with one child are left out.
};

}  // namespace hocket::detail
