#include "mesh/members.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>

namespace hocket::detail {

Members::Members(std::shared_ptr<Mesh> mesh, GroupId id, std::string name,
                 std::vector<int> world_ranks)
    : mesh_(std::move(mesh)),
      id_(id),
      name_(std::move(name)),
      world_ranks_(std::move(world_ranks)) {
  for (int rank = 0; rank < size(); ++rank) {
    rank_of_[world_ranks_[rank]] = rank;
  }
  rank_ = rank_of(mesh_->roster().rank);
}

std::vector<int> Members::to_world(std::vector<int> ranks) const {
  for (int& rank : ranks) {
    rank = world_ranks_[rank];
  }
  return ranks;
}

std::vector<int> Members::others() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size(); ++rank) {
    if (rank != rank_) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

std::vector<int> Members::neighbours() const {
  std::set<int> ranks;
  for (int distance = 1; distance < size(); distance *= 2) {
    ranks.insert({(rank_ + distance) % size(), (rank_ + size() - distance) % size()});
  }
  return {ranks.begin(), ranks.end()};
}

std::string Members::describe(int rank) const {
  const std::string in_world =
      world_ranks_[rank] == rank ? "" : fmt::format("world rank {}, ", world_ranks_[rank]);
  return fmt::format("rank {} ({}{}, pid {})", rank, in_world, peer(rank).host_name,
                     peer(rank).pid);
}

}  // namespace hocket::detail
