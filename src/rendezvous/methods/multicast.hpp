#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "rendezvous/invitation.hpp"

namespace hocket::detail::meeting {

/// A datagram of the multicast method: a candidate's, or with an invitation the leader's.
struct MulticastCall {
  Key job{};  ///< A digest of the group's address and the job's name.
  std::uint64_t id = 0;
  int size = 0;
  std::optional<Invitation> invitation{};
  Key signature{};  ///< Of `id` and another leader's, once it has heard one.

  void fields(auto& visit) { visit(job, id, size, invitation, signature); }
};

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
