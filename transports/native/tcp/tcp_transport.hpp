#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/bell.hpp"
#include "mesh/members.hpp"
#include "native/tcp/tcp_link.hpp"

namespace hocket::detail {

/// A group's TCP links: a connection per peer and kind of traffic, opened on first use by the lower
/// rank of the pair.
class TcpTransport {
 public:
  TcpTransport(const Members& members, Bell& bell) : members_(members), bell_(bell) {}

  /// Starts to link with `peer`, unless that has begun.
  void connect(int peer, Traffic traffic);
  Link& on_stream(int peer, Traffic traffic, Descriptor socket);

  /// Has the network thread ring the bell once a stalled link can move. Sockets are watched only
  /// for as long as a sleep, because a watched socket wakes that thread with every packet.
  void ring_when_ready();
  [[nodiscard]] std::vector<int> unacknowledged_peers() const;
  /// By peer, with the reason.
  [[nodiscard]] std::map<int, std::string> broken_links() const;
  /// Closes the sockets, as soon as the network thread has let go of them.
  void close();

 private:
  struct Watched {
    Watched(EventLoop& loop, std::shared_ptr<const Descriptor> watched)
        : socket(std::move(watched)), watch(loop, socket->get()) {}

    std::shared_ptr<const Descriptor> socket;
    EventLoop::Watch watch;
  };

  const Members& members_;
  Bell& bell_;
  std::map<std::pair<int, Traffic>, std::optional<TcpLink>> links_;
  std::list<Watched> watched_;  ///< The network thread's.
};

}  // namespace hocket::detail
