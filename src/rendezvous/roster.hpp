#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/processors.hpp"
#include "net/keys.hpp"
#include "net/socket.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// Random, and new for every `init()`.
using ProcessId = std::uint64_t;
using GroupId = std::uint64_t;

/// All that one process needs to know of another to be in a group with it.
struct Peer {
  ProcessId id = 0;
  std::string host_name;  ///< For messages only.
  int pid = 0;
  std::uint64_t host = 0;  ///< Equal for processes with one boot id and network namespace.
  /// Where its TCP listener can be reached from here. A rank's own entry holds the address that
  /// the other ranks use, which is loopback in a job on one host.
  SocketAddress tcp_address;
  /// Its Unix listener, which only ranks of the same host can reach.
  SocketAddress unix_address;
  std::optional<int> world_rank;  ///< From `init()`. A newcomer has none.
  /// Network namespaces of one machine are different hosts, but compete for the same cores.
  std::uint64_t machine = 0;
  std::vector<std::uint64_t> cores;  ///< The affinity mask, as it was at the start.
  Locality locality = unconfined;
  bool has_threads = false;
  bool has_rdma_device = false;                   ///< And a build that could use it.
  std::vector<SocketAddress> more_tcp_addresses;  ///< If it was given several interfaces.

  void fields(auto& visit) {
    visit(id, host_name, pid, host, tcp_address, unix_address, world_rank, machine, cores, locality,
          has_threads, has_rdma_device, more_tcp_addresses);
  }
};

inline bool encrypts_between(const Peer& one, const Peer& other, Encryption encryption) {
  return encryption == Encryption::between_hosts ? one.host != other.host
                                                 : encryption == Encryption::always;
}

inline bool could_use_rdma_between(const Peer& one, const Peer& other) {
  return one.has_rdma_device && other.has_rdma_device && one.host != other.host;
}

/// How the processes of a job compete for cores.
struct Crowding {
  /// The ranks that may run on this rank's cores, for each of those cores and rounded up.
  int ranks_per_core = 1;
  /// Whether that is more than one for every rank, on which all agree.
  bool is_everywhere = false;
  /// Whether the ranks of this host outnumber the cores that its CPU quota is worth.
  bool is_throttled = false;
};

Crowding crowding_among(std::span<const Peer> peers, const Peer& self);

/// A job's key, and how to make it again.
struct JobKeys {
  Key salt{};
  std::string secret;  ///< HOCKET_SECRET, unless `hocket run` made it up. Never sent or shown.

  [[nodiscard]] Key job() const;
};

/// What those who dial a process must prove. It differs between processes, so that one which takes
/// over a dead one's port is not taken for it.
Key key_of(ProcessId process, const Key& job);

/// A process's ports, which listen before anything accepts on them.
struct Listeners {
  std::vector<Descriptor> tcp;  ///< On one port.
  Descriptor local;             ///< A Unix socket, unless the system refuses it.
};

/// What the ranks of a job know once they have met.
struct Roster {
  int rank = 0;
  std::vector<Peer> peers;  ///< By rank, including this one.
  /// The same on every rank, and different for every `init()`, even under one HOCKET_SECRET.
  JobKeys keys;
  Crowding crowding;
  Listeners listeners;  ///< None in a world of one.
};

}  // namespace hocket::detail
