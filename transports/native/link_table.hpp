#pragma once

#include <array>
#include <span>
#include <vector>

#include "native/shm/shm_transport.hpp"
#include "native/tcp/tcp_transport.hpp"

namespace hocket::detail {

/// Chooses a transport for each peer of a group, and links with it on first use: shared memory
/// within a host, and TCP elsewhere or where sharing turns out not to work.
class LinkTable {
 public:
  enum class Fallback { tcp, none };

  LinkTable(const Members& members, const Topology& topology, Fallback fallback);

  /// By rank. An entry is null until that peer is connected.
  [[nodiscard]] std::span<Link* const> links(Traffic traffic) const {
    return links_[static_cast<std::size_t>(traffic)];
  }
  /// The peers that have a link for tagged messages, in the order in which they got it.
  [[nodiscard]] const std::vector<int>& tagged_peers() const { return tagged_peers_; }
  [[nodiscard]] bool shares_memory_with(int peer) const { return tries_memory_[peer]; }

  /// The bell rings once the link is there.
  void connect(int peer, Traffic traffic);
  void on_message(int peer, const Message& message, const Descriptor& attached);
  void on_stream(int peer, Traffic traffic, Descriptor socket);

  [[nodiscard]] ShmTransport& shm() { return shm_; }
  [[nodiscard]] TcpTransport& tcp() { return tcp_; }

 private:
  void act_on(int peer, ShmTransport::Outcome outcome);
  void enter(int peer, Traffic traffic, Link& link);

  const Members& members_;
  Fallback fallback_;
  ShmTransport shm_;
  TcpTransport tcp_;
  std::vector<bool> tries_memory_;
  std::array<std::vector<bool>, 2> wanted_;
  std::array<std::vector<Link*>, 2> links_;
  std::vector<int> tagged_peers_;
};

}  // namespace hocket::detail
