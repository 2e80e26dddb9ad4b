#include "rendezvous/methods/multicast.hpp"

#include <netinet/in.h>
#include <poll.h>

#include <cstring>

#include "base/errors.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::detail::meeting {

MulticastGroup::MulticastGroup(const Ip& group, std::uint16_t port,
                               const std::optional<Interface>& only)
    : address_(group.at(port)), socket_(Descriptor::open([&] {
        return socket(address_.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
      })) {
  const int on = 1;
  // An IPv6 group of link scope cannot be bound without choosing one link.
  const SocketAddress local = group.is_v4() ? address_ : Ip{}.at(port);
  if (!socket_ || setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(socket_.get(), local.get(), local.length()) != 0) {
    fail_with_errno("listen for multicast on " + address_.to_string());
  }
  for (const Interface& interface : only ? std::vector{*only} : interfaces()) {
    group_req request{.gr_interface = interface.index};
    std::memcpy(&request.gr_group, address_.get(), address_.length());
    // This fails for the second address of an interface, which is thus listed once.
    if (setsockopt(socket_.get(), group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP,
                   &request, sizeof request) == 0) {
      interfaces_.push_back(static_cast<int>(interface.index));
    }
  }
  if (interfaces_.empty()) {
    fail(ErrorCode::system, "no interface can join the multicast group {}", address_.to_string());
  }
}

void MulticastGroup::send(std::string_view datagram) const {
  for (const int index : interfaces_) {
    const ip_mreqn by_index{.imr_ifindex = index};
    const int chosen =
        address_.family() == AF_INET
            ? setsockopt(socket_.get(), IPPROTO_IP, IP_MULTICAST_IF, &by_index, sizeof by_index)
            : setsockopt(socket_.get(), IPPROTO_IPV6, IPV6_MULTICAST_IF, &index, sizeof index);
    if (chosen == 0) {
      sendto(socket_.get(), datagram.data(), datagram.size(), 0, address_.get(), address_.length());
    }
  }
}

std::optional<std::string> MulticastGroup::receive(TimePoint deadline) const {
  std::string datagram(1500, '\0');
  if (!wait_until_ready(socket_.get(), POLLIN, deadline)) {
    return std::nullopt;
  }
  const ssize_t length = recv(socket_.get(), datagram.data(), datagram.size(), 0);
  return length < 0 ? std::nullopt
                    : std::optional(datagram.substr(0, static_cast<std::size_t>(length)));
}

}  // namespace hocket::detail::meeting
