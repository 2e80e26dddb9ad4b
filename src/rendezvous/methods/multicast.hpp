#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "rendezvous/addresses.hpp"

namespace hocket::detail::meeting {

/// Membership of a multicast group, on `only` or else on every interface. Datagrams reach this
/// host too, and pass no router.
class MulticastGroup {
 public:
  MulticastGroup(const Ip& group, std::uint16_t port, const std::optional<Interface>& only);

  /// Datagrams may be lost, here or later.
  void send(std::string_view datagram) const;
  /// The next datagram, or nothing at the deadline.
  [[nodiscard]] std::optional<std::string> receive(TimePoint deadline) const;

 private:
  SocketAddress address_;
  Descriptor socket_;
  std::vector<int> interfaces_;
};

}  // namespace hocket::detail::meeting
