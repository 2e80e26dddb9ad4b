#pragma once

#include <span>
#include <vector>

#include "base/processors.hpp"

namespace hocket::detail {

/// Which ranks of a group share a host. The same on every rank.
struct Topology {
  /// `labels` has an entry per rank, equal for the ranks of one host.
  /// So has `localities`, unless it is empty.
  Topology(std::span<const int> labels, bool shared_memory_in_hosts,
           std::span<const Locality> localities = {});

  [[nodiscard]] int size() const { return static_cast<int>(host_of.size()); }
  [[nodiscard]] int host_count() const { return static_cast<int>(hosts.size()); }
  [[nodiscard]] bool all_share_memory() const { return shared_memory && hosts.size() == 1; }

  std::vector<std::vector<int>> hosts;  ///< Ascending ranks; ordered by their lowest.
  std::vector<int> host_of;             ///< By rank.
  std::vector<int> index_in_host;       ///< By rank.
  /// By host and ascending: powers of two, such that every aligned run of so many of its ranks lies
  /// within one NUMA node, or one socket, and no longer run would.
  std::vector<std::vector<int>> local_runs;
  int largest_host = 0;
  int smallest_host = 0;
  /// Whether the ranks of a host are expected to talk through memory. It sets the shape and the
  /// piece size of plans, never their result.
  bool shared_memory;
  /// Whether buffers may lie where peers can use them in place.
  bool lending = false;
  bool has_fabric = false;  ///< Some links may be RDMA.
  bool all_have_threads = false;
  bool all_share_cores = false;
};

}  // namespace hocket::detail
