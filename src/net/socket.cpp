#include "net/socket.hpp"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

constexpr socklen_t abstract_name_offset = offsetof(sockaddr_un, sun_path) + 1;

Descriptor open_stream(int family) {
  Descriptor socket = Descriptor::open(
      [&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (socket && family != AF_UNIX) {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit it.
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  return socket;
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr* address, socklen_t length)
    : length_(std::min<socklen_t>(length, sizeof storage_)) {
  std::memcpy(&storage_, address, length_);
}

SocketAddress SocketAddress::abstract_unix(std::string_view name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const std::size_t copied = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return {reinterpret_cast<const sockaddr*>(&address),
          static_cast<socklen_t>(abstract_name_offset + copied)};
}

SocketAddress SocketAddress::local_end_of(const Descriptor& socket) {
  SocketAddress result;
  result.length_ = sizeof result.storage_;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&result.storage_), &result.length_) !=
      0) {
    fail_with_errno("read a socket's address");
  }
  return result;
}

std::uint16_t SocketAddress::port() const {
  sockaddr_in head{};  // The port lies at the same offset in both families.
  std::memcpy(&head, &storage_, sizeof head);
  return family() == AF_UNIX ? 0 : ntohs(head.sin_port);
}

std::string SocketAddress::to_string() const {
  if (family() == AF_UNIX) {
    const std::string_view bytes(reinterpret_cast<const char*>(&storage_), length_);
    return fmt::format("@{}", bytes.substr(std::min(abstract_name_offset, length_)));
  }
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(get(), length_, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return family() == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port())
                              : fmt::format("{}:{}", host.data(), port());
}

void set_option(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

Descriptor hold_port(const SocketAddress& address) {
  Descriptor socket = open_stream(address.family());
  if (socket && address.family() == AF_INET6) {
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  if (!socket || bind(socket.get(), address.get(), address.length()) != 0) {
    return {};
  }
  return socket;
}

Descriptor listen_on(const SocketAddress& address) {
  Descriptor socket = hold_port(address);
  return socket && listen(socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Descriptor();
}

Descriptor accept_from(const Descriptor& listener, SocketAddress* from) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  Descriptor socket = Descriptor::open(
      [&] { return accept4(listener.get(), address, &length, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  if (from != nullptr) {
    *from = {address, length};
  }
  return socket;
}

Descriptor start_connecting(const SocketAddress& address, const SocketAddress& source) {
  Descriptor socket = open_stream(address.family());
  if (socket && source.family() == address.family()) {
    set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (bind(socket.get(), source.get(), source.length()) != 0) {
      return {};
    }
  }
  if (!socket ||
      (connect(socket.get(), address.get(), address.length()) != 0 && errno != EINPROGRESS)) {
    return {};
  }
  return socket;
}

int connect_result(const Descriptor& socket) {
  int result = 0;
  socklen_t length = sizeof result;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &result, &length) == 0 ? result : errno;
}

bool was_refused_by_icmp(const Descriptor& socket) {
  char quoted = 0;
  return recv(socket.get(), &quoted, sizeof quoted, MSG_ERRQUEUE) >= 0;
}

std::size_t unacknowledged_on(const Descriptor& socket) {
  int queued = 0;
  ioctl(socket.get(), SIOCOUTQ, &queued);
  return queued;
}

}  // namespace hocket::detail
