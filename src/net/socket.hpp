#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace hocket::detail {

/// An IPv4 or IPv6 address with a port, or a name in the abstract Unix namespace.
class SocketAddress {
 public:
  SocketAddress() = default;
  SocketAddress(const sockaddr* address, socklen_t length);

  /// Abstract names leave no file behind, and reach exactly one network namespace.
  static SocketAddress abstract_unix(std::string_view name);
  static SocketAddress local_end_of(const Descriptor& socket);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t length() const { return length_; }
  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] std::uint16_t port() const;
  /// "10.0.0.1:80", "[::1]:80" or "@name".
  [[nodiscard]] std::string to_string() const;

  void fields(auto& visit) {
    const std::string_view present(reinterpret_cast<const char*>(&storage_), length_);
    std::string bytes(present);
    visit(bytes);
    if (bytes != present) {
      *this = {reinterpret_cast<const sockaddr*>(bytes.data()),
               static_cast<socklen_t>(bytes.size())};
    }
  }

 private:
  sockaddr_storage storage_{};
  socklen_t length_ = 0;
};

// Sockets are made here and not by Asio, which cannot ask for close-on-exec or hold off a fork.
// All are non-blocking streams, and those on TCP send without delay. Each of these functions
// returns an empty Descriptor, with errno set, if it fails.

/// Listens on `address`. The IPv6 wildcard takes IPv4 connections too.
Descriptor listen_on(const SocketAddress& address);
/// Keeps the system from handing out the port of `address`. `listen_on` can still have it.
Descriptor hold_port(const SocketAddress& address);
Descriptor accept_from(const Descriptor& listener, SocketAddress* from = nullptr);
/// Starts to connect. Once the socket is writable, `connect_result` tells how it went.
Descriptor start_connecting(const SocketAddress& address, const SocketAddress& source = {});
/// Zero, or the errno with which connecting failed.
int connect_result(const Descriptor& socket);

/// Whether an ICMP message is what refused a connection. Firewalls send those, and a host that
/// lacks the listener sends a reset.
bool was_refused_by_icmp(const Descriptor& socket);

/// The bytes that TCP has taken and has no acknowledgement for. They still count after a reset.
std::size_t unacknowledged_on(const Descriptor& socket);

/// A system that lacks the option goes without.
void set_option(const Descriptor& socket, int level, int option, int value);

}  // namespace hocket::detail
