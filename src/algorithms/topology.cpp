#include "algorithms/topology.hpp"

#include <algorithm>
#include <unordered_map>

namespace hocket::detail {

Topology::Topology(std::span<const int> labels, bool shared_memory_in_hosts)
    : shared_memory(shared_memory_in_hosts) {
  std::unordered_map<int, int> host_with_label;
  for (int rank = 0; rank < std::ssize(labels); ++rank) {
    const auto [entry, is_new] = host_with_label.try_emplace(labels[rank], host_count());
    std::vector<int>& host = is_new ? hosts.emplace_back() : hosts[entry->second];
    host_of.push_back(entry->second);
    index_in_host.push_back(static_cast<int>(host.size()));
    host.push_back(rank);
    largest_host = std::max(largest_host, static_cast<int>(host.size()));
  }
}

}  // namespace hocket::detail
