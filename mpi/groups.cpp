// Groups: ordered sets of the world's ranks.

#include <algorithm>
#include <unordered_map>

#include "work.hpp"

namespace hocket::mpi {

namespace {

using Ranks = std::vector<int>;

[[maybe_unused]] const int empty = Table<Group>::give(std::make_shared<Group>(), MPI_GROUP_EMPTY);

const Group& group_at(MPI_Group group) { return Table<Group>::at(group); }

MPI_Group give_group(const Ranks& members) {
  return members.empty() ? MPI_GROUP_EMPTY : Table<Group>::give(std::make_shared<Group>(members));
}

/// The members of `from` that are in `other`, or those that are not.
Ranks filter(const Group& from, const Group& other, bool are_in) {
  Ranks kept;
  for (std::size_t index = 0; const int rank : other.ranks_of(from)) {
    kept.insert(kept.end(), (rank != MPI_UNDEFINED) == are_in, from.world_ranks[index++]);
  }
  return kept;
}

MPI_Group choose(const Group& from, std::span<const int> ranks, bool includes) {
  Group chosen;
  std::vector<bool> is_listed(from.world_ranks.size());
  for (const int rank : ranks) {
    require_index(rank, std::ssize(is_listed), MPI_ERR_RANK, "a rank");
    require(!is_listed[rank], MPI_ERR_RANK, "rank {} is listed twice", rank);
    is_listed[rank] = true;
    chosen.world_ranks.push_back(from.world_ranks[rank]);
  }
  return give_group(includes ? chosen.world_ranks : filter(from, chosen, false));
}

MPI_Group choose_ranges(const Group& from, std::span<int[3]> ranges, bool includes) {
  Ranks ranks;
  for (const auto& [first, last, stride] : ranges) {
    require(stride != 0, MPI_ERR_ARG, "a range has a stride of 0");
    for (MPI_Count rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
      require_index(rank, std::ssize(from.world_ranks), MPI_ERR_RANK, "a rank");
      ranks.push_back(static_cast<int>(rank));
    }
  }
  return choose(from, ranks, includes);
}

}  // namespace

Ranks Group::ranks_of(const Group& other) const {
  std::unordered_map<int, int> own;
  for (const int member : world_ranks) {
    own.emplace(member, own.size());
  }
  Ranks ranks = other.world_ranks;
  for (int& rank : ranks) {
    rank = own.contains(rank) ? own[rank] : MPI_UNDEFINED;
  }
  return ranks;
}

int Group::compare(const Group& other) const {
  if (world_ranks.size() != other.world_ranks.size() || !filter(*this, other, false).empty()) {
    return MPI_UNEQUAL;
  }
  return world_ranks == other.world_ranks ? MPI_IDENT : MPI_SIMILAR;
}

void Group_size(MPI_Group group, int* size) {
  *size = static_cast<int>(group_at(group).world_ranks.size());
}

void Group_rank(MPI_Group group, int* rank) {
  *rank = group_at(group).ranks_of(*comm_at(MPI_COMM_SELF).group).front();
}

void Group_translate_ranks(MPI_Group from, int count, const int* ranks, MPI_Group to, int* out) {
  const Ranks all = group_at(to).ranks_of(group_at(from));
  std::ranges::transform(array_of(ranks, count), array_of(out, count).begin(), [&](int rank) {
    return rank == MPI_PROC_NULL
               ? rank
               : (require_index(rank, std::ssize(all), MPI_ERR_RANK, "a rank"), all[rank]);
  });
}

void Group_compare(MPI_Group first, MPI_Group second, int* result) {
  *result = group_at(first).compare(group_at(second));
}

void Group_union(MPI_Group first, MPI_Group second, MPI_Group* made) {
  Ranks members = group_at(first).world_ranks;
  std::ranges::copy(filter(group_at(second), group_at(first), false), std::back_inserter(members));
  *made = give_group(members);
}

void Group_intersection(MPI_Group first, MPI_Group second, MPI_Group* made) {
  *made = give_group(filter(group_at(first), group_at(second), true));
}

void Group_difference(MPI_Group first, MPI_Group second, MPI_Group* made) {
  *made = give_group(filter(group_at(first), group_at(second), false));
}

void Group_incl(MPI_Group group, int count, const int* ranks, MPI_Group* made) {
  *made = choose(group_at(group), array_of(ranks, count), true);
}

void Group_excl(MPI_Group group, int count, const int* ranks, MPI_Group* made) {
  *made = choose(group_at(group), array_of(ranks, count), false);
}

void Group_range_incl(MPI_Group group, int count, int (*ranges)[3], MPI_Group* made) {
  *made = choose_ranges(group_at(group), array_of(ranges, count), true);
}

void Group_range_excl(MPI_Group group, int count, int (*ranges)[3], MPI_Group* made) {
  *made = choose_ranges(group_at(group), array_of(ranges, count), false);
}

void Group_free(MPI_Group* group) { Table<Group>::take_back(group); }

}  // namespace hocket::mpi

#include "entries/groups.inc"
