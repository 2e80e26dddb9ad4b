#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/processors.hpp"
#include "hocket/error.hpp"
#include "rendezvous/addresses.hpp"
#include "rendezvous/settings.hpp"

// The meeting. Rank 0 leads it, and every other rank is a guest with one connection:
//
//     guest  -> Handshake, Hello
//     leader -> Placement, once all have come
//     guest  -> Listening
//     leader -> Directory, once all are listening
//
// Ranks listen only after the first half because only then is it known whether loopback will do.
// The leader may send a Failure in place of either reply.

namespace hocket::detail::meeting {

inline constexpr int most_ranks = 1 << 20;
inline constexpr std::size_t longest_guest_message = 4096;

struct HostId {
  std::string boot_id;
  std::uint64_t network_namespace = 0;

  void fields(auto& visit) { visit(boot_id, network_namespace); }
  auto operator<=>(const HostId&) const = default;
};

struct Hello {
  std::optional<int> rank;  ///< Empty if the leader is to choose it.
  int size = 0;
  ChannelKind channel{};
  std::string host_name;
  int pid = 0;
  HostId host;
  std::vector<std::uint64_t> cores;  ///< The affinity mask.
  std::int64_t timeout_ns = 0;
  /// How long it will still wait. The leader gives up by then, so that the guest learns why.
  std::int64_t patience_ms = 0;
  Locality locality = unconfined;

  void fields(auto& visit) {
    visit(rank, size, channel, host_name, pid, host, cores, timeout_ns, patience_ms, locality);
  }
};

struct Placement {
  int rank = 0;
  bool one_host = false;
  bool with_leader = false;  ///< On the same host.
  int ranks_per_core = 1;

  void fields(auto& visit) { visit(rank, one_host, with_leader, ranks_per_core); }
};

struct Failure {
  ErrorCode code{};
  std::string message;
  std::vector<int> ranks;

  void fields(auto& visit) { visit(code, message, ranks); }
};

struct Listening {
  /// Empty for ranks on the leader's host, which each guest reaches as it reached the leader.
  std::optional<Ip> ip;
  std::uint16_t port = 0;
  std::string unix_name;
  std::string problem;  ///< Why it could not listen, if so.
  bool wants_long_pieces = false;

  void fields(auto& visit) { visit(ip, port, unix_name, problem, wants_long_pieces); }
};

struct Directory {
  struct Entry {
    std::string host_name;
    int pid = 0;
    int host = 0;
    Listening listening;
    Locality locality = unconfined;

    void fields(auto& visit) { visit(host_name, pid, host, listening, locality); }
  };

  std::vector<Entry> entries;
  Ip leader_ip;  ///< At which another host reached the leader.
  std::string nonce;

  void fields(auto& visit) { visit(entries, leader_ip, nonce); }
};

struct Reply {
  std::optional<Placement> placement{};
  std::optional<Directory> directory{};
  std::optional<Failure> failure{};

  void fields(auto& visit) { visit(placement, directory, failure); }
};

}  // namespace hocket::detail::meeting
