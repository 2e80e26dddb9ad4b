#pragma once

#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/processors.hpp"
#include "net/handshake.hpp"
#include "net/socket.hpp"

namespace hocket::detail {

/// One process of the job, as seen from this one.
struct Peer {
  std::string host_name;  ///< For messages only.
  int pid = 0;
  /// Equal for ranks with one boot id and network namespace. Numbered by lowest rank, from 0.
  int host = 0;
  /// Where its TCP listener can be reached from here. A rank's own entry holds the address that
  /// the other ranks use, which is loopback in a job on one host.
  SocketAddress tcp_address;
  /// Its Unix listener, which only ranks of the same host can reach.
  SocketAddress unix_address;
  Locality locality = unconfined;  ///< As it was bound at the start.
  /// It shares each piece among threads, or pays for each with a switch between processes.
  bool wants_long_pieces = false;
};

/// What the ranks of a job know once they have met.
struct Roster {
  int rank = 0;
  std::vector<Peer> peers;  ///< By rank, including this one.
  /// The same on every rank, and different for every `init()`, even under one HOCKET_SECRET.
  Key key{};
  /// The ranks that may run on this rank's cores, for each of those cores and rounded up.
  int ranks_per_core = 1;
  /// Already listening. Both are empty in a world of one, and the second if the system refuses it.
  Descriptor tcp_listener;
  Descriptor unix_listener;
  /// Whether the ranks of this host outnumber the cores that its CPU quota is worth.
  bool throttled = false;
};

}  // namespace hocket::detail
