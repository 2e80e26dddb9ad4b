#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "net/socket.hpp"

namespace hocket::detail::meeting {

/// An IP address in a form that can be compared and sent. IPv4 is held as ::ffff:a.b.c.d.
struct Ip {
  std::array<std::uint8_t, 16> bytes{};

  static Ip of(const SocketAddress& address);
  /// Empty unless `text` is a numeric address.
  static std::optional<Ip> parse(const std::string& text);

  [[nodiscard]] SocketAddress at(std::uint16_t port) const;
  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_multicast() const;
  /// Whether it leads to this host.
  [[nodiscard]] bool is_local() const;
  bool operator==(const Ip&) const = default;
};

/// In order of preference: a machine may lack either family.
std::vector<Ip> loopback_ips();
std::vector<Ip> wildcard_ips();

/// What `host` stands for, IPv4 first; empty if nothing. "localhost" needs no name service, and
/// neither does this machine's own name, which is loopback when nothing else is known of it.
std::vector<Ip> resolve(const std::string& host);

/// Whether `host` means loopback on every machine.
bool names_loopback(const std::string& host);

std::string own_host_name();

struct Interface {
  std::string name;
  unsigned index = 0;
  Ip ip;
};

/// One entry for each address of each interface that is up, IPv4 first, without the IPv6
/// link-local addresses, which mean nothing to another host.
std::vector<Interface> interfaces();

/// This host's addresses other than loopback, the likeliest to be reachable first.
std::vector<Ip> ips_to_advertise();

/// Listens on the first of `ports` that is free, at the first of `ips` that this machine supports.
/// Port 0 is any. Empty if all are taken; throws for other failures.
Descriptor listen_on_first_free(const std::vector<Ip>& ips,
                                const std::vector<std::uint16_t>& ports);

}  // namespace hocket::detail::meeting
