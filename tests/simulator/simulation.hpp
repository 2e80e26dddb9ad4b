#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "algorithms/cutting.hpp"
#include "algorithms/topology.hpp"
#include "call/call.hpp"

namespace hocket::test {

/// Neither commutative nor associative, so a result tells exactly what was combined, and how.
std::uint64_t combine(std::uint64_t left, std::uint64_t right);
/// `combine` in the order that the library promises.
std::uint64_t combine_as_tree(std::span<const std::uint64_t> values);

/// What a run cost.
struct Traffic {
  bool deadlocked = false;
  int hops = 0;  ///< In the longest chain of messages.
  std::size_t most_peers = 0;
  std::size_t most_bytes_in = 0;  ///< Of one rank.
  std::size_t most_bytes_out = 0;
  std::size_t bytes_between_hosts = 0;
  std::map<std::pair<int, int>, std::size_t> bytes_by_sender_and_reader;
};

/// Runs each rank's real plan with the real runner, on one thread, over links that buffer nothing.
/// The calls are on uint64 elements and reduce with `combine`.
Traffic simulate(const std::vector<detail::Call>& calls, const detail::Topology& topology,
                 const detail::Medium& medium);

}  // namespace hocket::test
