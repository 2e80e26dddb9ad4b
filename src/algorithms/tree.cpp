#include "algorithms/tree.hpp"

#include <algorithm>
#include <utility>

#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

/// Bounds the connections of a rank that is alone on its host and so works all its shards.
constexpr int most_shards_per_rank = 32;

constexpr int network_radix = 4;

/// How many members each subtree spans at each level, bottom up, ending with all of them. A peer
/// costs a cache line in memory but a connection and a system call on a network.
std::vector<int> spans_for(int members, bool shared_memory, std::span<const int> stops = {}) {
  const int radix = shared_memory ? static_cast<int>(max_operands) : network_radix;
  const int top_radix = shared_memory ? radix : 8;
  std::vector<int> spans{1};
  while (spans.back() < members) {
    const int widest = members <= spans.back() * top_radix ? members : spans.back() * radix;
    const auto stop = std::ranges::upper_bound(stops, spans.back());
    spans.push_back(stop != stops.end() ? std::min(*stop, widest) : widest);
  }
  return spans;
}

}  // namespace

Tree::Tree(const Topology& topology, int rank, Aim aim) : topology_(topology), rank_(rank) {
  const auto spans_in = [&](int host) {
    return spans_for(static_cast<int>(topology.hosts[host].size()), topology.shared_memory,
                     aim == Aim::fewest_bytes ? topology.local_runs[host] : std::span<const int>());
  };
  const int host = topology.host_of[rank];
  add_levels(0, {0, static_cast<int>(topology.hosts[host].size()), host},
             topology.index_in_host[rank], spans_in(host));
  std::size_t most_spans = spans_for(topology.largest_host, topology.shared_memory).size();
  for (int each = 0; aim == Aim::fewest_bytes && each < topology.host_count(); ++each) {
    if (!topology.local_runs[each].empty()) {
      most_spans = std::max(most_spans, spans_in(each).size());
    }
  }
  height_of_tallest_host_ = static_cast<int>(most_spans) - 1;
  add_levels(height_of_tallest_host_, {0, topology.host_count()}, host,
             spans_for(topology.host_count(), false));
}

Tree Tree::within_host(const Topology& topology, int rank) {
  Tree tree(topology, rank, Aim::fewest_bytes);
  std::erase_if(tree.levels_, [](const Level& level) { return level.whole.host < 0; });
  return tree;
}

void Tree::add_levels(int first_stage, Subtree all, int own_index, const std::vector<int>& spans) {
  const auto run = [&](int first, int span) {
    return Subtree{first, std::min(span, all.length - first), all.host};
  };
  for (int depth = 0; depth + 1 < std::ssize(spans); ++depth) {
    const int child_span = spans[depth];
    const int span = spans[depth + 1];
    Level level{first_stage + depth, run(own_index / span * span, span)};
    for (int offset = 0; offset < level.whole.length; offset += child_span) {
      level.children.push_back(run(level.whole.first + offset, child_span));
    }
    level.own_child = (own_index - level.whole.first) / child_span;
    if (level.children.size() > 1) {
      levels_.push_back(std::move(level));
    }
  }
}

int Tree::shard_count() const {
  if (topology_.all_share_memory()) {
    return topology_.size();
  }
  const int hosts = topology_.host_count();
  const int even = (topology_.largest_host + hosts - 1) / hosts * hosts;
  // Between its own ranks, a host pays for more shards in connections unless they share memory.
  const int ranks = topology_.shared_memory ? topology_.largest_host : 1;
  return std::min(even, std::clamp(ranks, most_shards_per_rank,
                                   most_shards_per_rank * topology_.smallest_host));
}

Shard Tree::anchored_at(int rank) const {
  return {topology_.index_in_host[rank], topology_.host_of[rank], rank};
}

bool Tree::contains(const Subtree& subtree, int rank) const {
  const int host = topology_.host_of[rank];
  const int index = subtree.host < 0 ? host : topology_.index_in_host[rank];
  return (subtree.host < 0 || subtree.host == host) && index >= subtree.first &&
         index < subtree.first + subtree.length;
}

int Tree::holder(const Subtree& subtree, const Shard& shard) const {
  const int host = subtree.host < 0 ? subtree.first + (shard.host % subtree.length) : subtree.host;
  if (shard.anchor != Shard::no_anchor && contains(subtree, shard.anchor) &&
      (shard.reach == Shard::Reach::everywhere ||
       (topology_.host_count() > 1 && host == topology_.host_of[shard.anchor]))) {
    return shard.anchor;
  }
  const std::vector<int>& ranks = topology_.hosts[host];
  return subtree.host < 0 ? ranks[shard.local % ranks.size()]
                          : ranks[subtree.first + (shard.local % subtree.length)];
}

std::vector<Source> Tree::operands(const Level& level, const Shard& shard, Place own) const {
  std::vector<Source> sources;
  for (const Subtree& child : level.children) {
    const int peer = holder(child, shard);
    const bool several_ranks =
        child.length > 1 || (child.host < 0 && topology_.hosts[child.first].size() > 1);
    sources.push_back(peer == rank_ ? Source::local(own) : Source{peer, several_ranks});
  }
  return sources;
}

void Tree::join(PlanBuilder& plan, Slice slice, const Shard& shard, const Level& level, Place own,
                Place into) const {
  const int parent = holder(level.whole, shard);
  if (parent == rank_) {
    plan.reduce(level.stage, slice, operands(level, shard, own), into);
  } else if (holder(level.children[level.own_child], shard) == rank_) {
    plan.send(level.stage, slice, own, {parent});
  }
}

Place Tree::reduce_below(int stage, PlanBuilder& plan, Slice slice, const Shard& shard,
                         Place from) const {
  for (auto level = levels_.begin(); level->stage < stage; ++level) {
    const Place into = holder(level->whole, shard) == rank_
                           ? plan.scratch(slice, level->stage, (level + 1)->stage)
                           : from;
    join(plan, slice, shard, *level, from, into);
    from = into;
  }
  return from;
}

void Tree::reduce_up(PlanBuilder& plan, Slice slice, const Shard& shard, Place from,
                     Place into) const {
  const Level& top = levels_.back();
  join(plan, slice, shard, top, reduce_below(top.stage, plan, slice, shard, from), into);
}

void Tree::exchange(PlanBuilder& plan, Slice slice, const Shard& shard, const Level& level,
                    Place own, Place into) const {
  std::vector<int> others;
  for (std::size_t step = 1; step < level.children.size(); ++step) {
    others.push_back(
        holder(level.children[(level.own_child + step) % level.children.size()], shard));
  }
  plan.send_before_overwriting(level.stage, slice, own, std::move(others));
  plan.reduce(level.stage, slice, operands(level, shard, own), into);
}

// Every grandchild of the top knows its parent's value, and gets each other child's from the
// grandchild in the same place there. The last child may have fewer, which then serve several.
void Tree::exchange_with_cousins(PlanBuilder& plan, Slice slice, const Shard& shard, Place own,
                                 Place into) const {
  const Level& top = levels_.back();
  const int span = top.children.front().length / network_radix;
  const auto places_in = [&](const Subtree& child) { return (child.length + span - 1) / span; };
  const auto cousin = [&](const Subtree& child, int place) {
    const int offset = place * span;
    return holder({child.first + offset, std::min(span, child.length - offset)}, shard);
  };
  const Subtree& parent = top.children[top.own_child];
  const int own_place = (topology_.host_of[rank_] - parent.first) / span;

  std::vector<int> readers;
  std::vector<Source> sources = operands(top, shard, own);
  for (int index = 0; index < top_fan_in(); ++index) {
    const Subtree& child = top.children[index];
    if (index == top.own_child) {
      sources[index] = Source::local(own);
      continue;
    }
    sources[index].peer = cousin(child, own_place % places_in(child));
    for (int place = own_place; place < places_in(child); place += places_in(parent)) {
      readers.push_back(cousin(child, place));
    }
  }
  plan.send_before_overwriting(top.stage, slice, own, std::move(readers));
  plan.reduce(top.stage, slice, std::move(sources), into);
}

void Tree::reduce_by_exchange(PlanBuilder& plan, Slice slice, const Shard& shard, Place from,
                              Place into) const {
  const Level& top = levels_.back();
  const bool has_cousins = top.whole.host < 0 && top.children.front().length > 1;
  const int first_stage = top.stage - (has_cousins ? 1 : 0);
  const auto first = std::ranges::lower_bound(levels_, first_stage, {}, &Level::stage);
  Place own = reduce_below(first_stage, plan, slice, shard, from);
  const int spokesman = holder(first->children[first->own_child], shard);
  if (spokesman == rank_ && !has_cousins) {
    exchange(plan, slice, shard, top, own, into);
  } else if (spokesman == rank_) {
    if (first->stage < top.stage) {
      const Place of_parent = plan.scratch(slice, first->stage, top.stage);
      exchange(plan, slice, shard, *first, std::exchange(own, of_parent), of_parent);
    }
    exchange_with_cousins(plan, slice, shard, own, into);
  }
  spread_from(plan, slice, shard, top.stage, into, into,
              static_cast<int>(first - levels_.begin()) - 1, spokesman);
}

void Tree::spread_down(PlanBuilder& plan, Slice slice, const Shard& shard, int first_stage,
                       Place into, Place at_anchor) const {
  if (!levels_.empty()) {
    spread_from(plan, slice, shard, first_stage, into, at_anchor,
                static_cast<int>(levels_.size()) - 1, top_holder(shard));
  }
}

void Tree::spread_from(PlanBuilder& plan, Slice slice, const Shard& shard, int first_stage,
                       Place into, Place at_anchor, int top_level, int distributor) const {
  for (int index = top_level; index >= 0; --index) {
    const Level& level = levels_[index];
    const int stage = first_stage + (height() - 1 - level.stage);
    const auto entry_of = [&](std::size_t child) {
      const Subtree& subtree = level.children[child % level.children.size()];
      return contains(subtree, distributor) ? distributor : holder(subtree, shard);
    };
    if (distributor == rank_) {
      std::vector<int> readers;
      for (std::size_t step = 1; step < level.children.size(); ++step) {
        if (const int reader = entry_of(level.own_child + step); reader != shard.anchor) {
          readers.push_back(reader);
        }
      }
      plan.send(stage, slice, rank_ == shard.anchor ? at_anchor : into, std::move(readers));
    } else if (entry_of(level.own_child) == rank_ && rank_ != shard.anchor) {
      plan.receive(stage, slice, distributor, into);
    }
    distributor = entry_of(level.own_child);
  }
}

}  // namespace hocket::detail
