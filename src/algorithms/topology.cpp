#include "algorithms/topology.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <unordered_map>

namespace hocket::detail {

namespace {

std::vector<int> local_runs_of(const std::vector<int>& ranks,
                               std::span<const Locality> localities) {
  std::set<int> runs;
  for (std::size_t level = 0; !localities.empty() && level < unconfined.size(); ++level) {
    unsigned borders = 0;
    for (unsigned index = 1; index < ranks.size(); ++index) {
      borders |= localities[ranks[index]][level] != localities[ranks[index - 1]][level] ? index : 0;
    }
    // The longest run that no border cuts.
    if (borders != 0 && borders % 2 == 0) {
      runs.insert(1 << std::countr_zero(borders));
    }
  }
  return {runs.begin(), runs.end()};
}

}  // namespace

Topology::Topology(std::span<const int> labels, bool shared_memory_in_hosts,
                   std::span<const Locality> localities)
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
  smallest_host = largest_host;
  for (const std::vector<int>& host : hosts) {
    smallest_host = std::min(smallest_host, static_cast<int>(host.size()));
    local_runs.push_back(shared_memory ? local_runs_of(host, localities) : std::vector<int>{});
  }
}

}  // namespace hocket::detail
