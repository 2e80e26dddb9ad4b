#include "rendezvous/addresses.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <memory>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "rendezvous/variables.hpp"

namespace hocket::detail::meeting {

namespace {

constexpr std::size_t v4_offset = 12;
constexpr Ip any_v4{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

bool is_link_local_v6(const Ip& ip) { return ip.bytes[0] == 0xfe && (ip.bytes[1] & 0xc0) == 0x80; }

std::optional<Ip> ip_in(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
    return std::nullopt;
  }
  const socklen_t length =
      address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  const Ip ip = Ip::of({address, length});
  return is_link_local_v6(ip) ? std::nullopt : std::optional(ip);
}

std::vector<Ip> ask_name_service(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) {
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Ip> ips;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto ip = ip_in(entry->ai_addr)) {
      ips.insert(ip->is_v4() ? std::ranges::find_if_not(ips, &Ip::is_v4) : ips.end(), *ip);
    }
  }
  return ips;
}

}  // namespace

Ip Ip::of(const SocketAddress& address) {
  Ip ip = any_v4;
  if (address.family() == AF_INET) {
    std::memcpy(&ip.bytes[v4_offset],
                &reinterpret_cast<const sockaddr_in*>(address.get())->sin_addr, sizeof(in_addr));
  } else {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr,
                sizeof(in6_addr));
  }
  return ip;
}

std::optional<Ip> Ip::parse(const std::string& text) {
  Ip ip = any_v4;
  const bool parsed = inet_pton(AF_INET, text.c_str(), &ip.bytes[v4_offset]) == 1 ||
                      inet_pton(AF_INET6, text.c_str(), ip.bytes.data()) == 1;
  return parsed ? std::optional(ip) : std::nullopt;
}

SocketAddress Ip::at(std::uint16_t port) const {
  if (is_v4()) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&address.sin_addr, &bytes[v4_offset], sizeof address.sin_addr);
    return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
  }
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&address.sin6_addr, bytes.data(), bytes.size());
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

bool Ip::is_v4() const { return std::memcmp(bytes.data(), any_v4.bytes.data(), v4_offset) == 0; }

bool Ip::is_loopback() const { return is_v4() ? bytes[v4_offset] == 127 : *this == parse("::1"); }

bool Ip::is_multicast() const { return is_v4() ? bytes[v4_offset] >> 4 == 0xe : bytes[0] == 0xff; }

bool Ip::is_local() const { return is_loopback() || hold_port(at(0)); }

std::vector<Ip> loopback_ips() { return {*Ip::parse("127.0.0.1"), *Ip::parse("::1")}; }

std::vector<Ip> wildcard_ips() { return {Ip{}, any_v4}; }

std::vector<Ip> resolve(const std::string& host) {
  if (const auto ip = Ip::parse(host)) {
    return {*ip};
  }
  if (normalized(host) == "localhost") {
    return loopback_ips();
  }
  std::vector<Ip> ips = ask_name_service(host);
  return ips.empty() && normalized(host) == normalized(own_host_name()) ? loopback_ips() : ips;
}

bool names_loopback(const std::string& host) {
  const std::optional<Ip> ip = Ip::parse(host);
  return ip ? ip->is_loopback() : normalized(host) == "localhost";
}

std::string own_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    fail_with_errno("list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const bool v4 : {true, false}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      const auto ip = ip_in(entry->ifa_addr);
      if (ip && ip->is_v4() == v4 && (entry->ifa_flags & IFF_UP) != 0) {
        found.push_back({entry->ifa_name, if_nametoindex(entry->ifa_name), *ip});
      }
    }
  }
  return found;
}

// Whoever set MASTER_ADDR knew of an address that the other hosts can reach.
std::vector<Ip> ips_to_advertise() {
  constexpr std::size_t most = 20;  // Keeps an invitation within what PMI-1 carries.
  const Given master = variable("MASTER_ADDR");
  const std::vector<Ip> known = master ? resolve(master.text) : std::vector<Ip>{};
  std::vector<Ip> ips;
  for (const Interface& interface : interfaces()) {
    if (!interface.ip.is_loopback()) {
      ips.push_back(interface.ip);
    }
  }
  std::ranges::stable_partition(ips,
                                [&](const Ip& ip) { return std::ranges::count(known, ip) > 0; });
  ips.resize(std::min(ips.size(), most));
  return ips;
}

Descriptor listen_on_first_free(const std::vector<Ip>& ips,
                                const std::vector<std::uint16_t>& ports) {
  std::size_t usable = 0;
  for (std::size_t next = 0; next < ports.size();) {
    const SocketAddress address = ips[usable].at(ports[next]);
    if (Descriptor listener = listen_on(address)) {
      return listener;
    }
    const int reason = errno;
    if (reason == EADDRINUSE) {
      ++next;
    } else if ((reason != EAFNOSUPPORT && reason != EADDRNOTAVAIL) || ++usable == ips.size()) {
      fail(ErrorCode::system, "cannot listen on {}: {}", address.to_string(), errno_text(reason));
    }
  }
  return {};
}

}  // namespace hocket::detail::meeting
