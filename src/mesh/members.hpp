#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "mesh/mesh.hpp"

namespace hocket::detail {

/// Who is in a group and how to reach them, in the group's own numbering.
class Members {
 public:
  Members(std::shared_ptr<Mesh> mesh, GroupId id, std::string name, std::vector<int> world_ranks);

  [[nodiscard]] GroupId id() const { return id_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(world_ranks_.size()); }
  [[nodiscard]] const std::vector<int>& world_ranks() const { return world_ranks_; }
  [[nodiscard]] int rank_of(int world_rank) const { return rank_of_.at(world_rank); }
  [[nodiscard]] bool contains(int world_rank) const { return rank_of_.contains(world_rank); }
  [[nodiscard]] std::vector<int> to_world(std::vector<int> ranks) const;
  [[nodiscard]] std::vector<int> others() const;
  /// The ranks a power of two away in either direction. They watch each other and pass news on.
  [[nodiscard]] std::vector<int> neighbours() const;

  /// Null once the group has closed; nothing below may be used after that.
  [[nodiscard]] const std::shared_ptr<Mesh>& mesh() const { return mesh_; }
  std::shared_ptr<Mesh> release_mesh() { return std::move(mesh_); }

  [[nodiscard]] const Peer& peer(int rank) const {
    return mesh_->roster().peers[world_ranks_[rank]];
  }
  /// "rank 2 (node-b, pid 977)".
  [[nodiscard]] std::string describe(int rank) const;

  void connect(int rank) const { mesh_->connect(world_ranks_[rank]); }
  void send(int rank, const Message& message,
            std::shared_ptr<const Descriptor> attached = {}) const {
    mesh_->send(world_ranks_[rank], id_, message, std::move(attached));
  }
  void open_stream(int rank, Traffic traffic) const {
    mesh_->open_stream(world_ranks_[rank], id_, traffic);
  }

 private:
  std::shared_ptr<Mesh> mesh_;
  GroupId id_;
  std::string name_;
  std::vector<int> world_ranks_;
  std::unordered_map<int, int> rank_of_;
  int rank_ = 0;
};

}  // namespace hocket::detail
