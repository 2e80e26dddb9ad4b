#include "rendezvous/participant.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "rendezvous/interface_list.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::detail::meeting {

namespace {

constexpr std::chrono::seconds wait_for_a_port{1};

std::vector<std::uint64_t> mask_of(const std::vector<int>& cpus) {
  std::vector<std::uint64_t> mask;
  for (const int cpu : cpus) {
    mask.resize((cpu / 64) + 1);
    mask.back() |= std::uint64_t{1} << (cpu % 64U);
  }
  return mask;
}

std::string boot_id() {
  std::string id(36, '\0');
  const Descriptor file = Descriptor::open(
      [] { return open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC); });
  // The name is the best that can be done without /proc.
  return file && read(file.get(), id.data(), id.size()) > 0 ? id : own_host_name();
}

Peer own_identity(const Settings& settings) {
  const std::vector<int> cpus = allowed_cpus();
  return {.host_name = own_host_name(),
          .pid = getpid(),
          .host = own_host(),
          .machine = digest_of(boot_id()),
          .cores = mask_of(cpus),
          .locality = locality_of(cpus),
          .has_threads = settings.threads > 1};
}

std::vector<Descriptor> listen_at_each(const Participant& self,
                                       const std::vector<Interface>& chosen) {
  std::vector<Descriptor> free_only_at_the_first;  // Held, so that the next try gets another.
  while (true) {
    std::vector<Descriptor> listeners;
    listeners.push_back(self.listen({chosen.front().ip}, self.ports));
    const std::uint16_t port = SocketAddress::local_end_of(listeners.front()).port();
    for (auto each = chosen.begin() + 1; each != chosen.end(); ++each) {
      if (std::ranges::find(chosen, each->ip, &Interface::ip) == each) {
        listeners.push_back(listen_on_first_free({each->ip}, {port}));
      }
    }
    if (std::ranges::all_of(listeners, &Descriptor::operator bool)) {
      return listeners;
    }
    free_only_at_the_first.push_back(std::move(listeners.front()));
  }
}

}  // namespace

std::vector<std::uint16_t> parse_port_range(const Given& range) {
  const std::string_view text = range.text;
  const std::size_t dash = text.find_first_of("-:");
  const auto first = parse_integer(text.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : parse_integer(text.substr(dash + 1));
  if (!first || !last || *first < 1 || *first > *last || *last > UINT16_MAX) {
    range.reject("a port or a range such as 30000-30100, ascending and within 1-65535");
  }
  std::vector<std::uint16_t> ports(static_cast<std::size_t>(*last - *first + 1));
  std::iota(ports.begin(), ports.end(), static_cast<std::uint16_t>(*first));
  return ports;
}

Participant make_participant(const Options& options, const Settings& settings) {
  Participant self{
      .secret = option_or_variable("secret", options.secret, "HOCKET_SECRET").text,
      .settings = settings,
      .identity = own_identity(settings),
      .port_range = option_or_variable("port_range", options.port_range, "HOCKET_PORT_RANGE")};
  if (self.port_range) {
    self.ports = parse_port_range(self.port_range);
  }
  if (const Given name = option_or_variable("interface", options.interface, "HOCKET_INTERFACE")) {
    self.interfaces = parse_interface_list(name, meeting::interfaces());
  }
  return self;
}

std::uint64_t own_host() {
  struct stat network{};
  if (stat("/proc/thread-self/ns/net", &network) != 0) {
    stat("/proc/self/ns/net", &network);
  }
  return digest_of(encode(boot_id(), std::uint64_t{network.st_ino}));
}

Peer Participant::as_new_peer() const {
  Peer peer = identity;
  peer.id = *decode<ProcessId>(random_bytes(sizeof(ProcessId)));
  return peer;
}

std::string Participant::users_secret() const {
  return secret.starts_with(made_up_secret_prefix) ? "" : secret;
}

std::vector<Ip> Participant::ips_to_listen_at(bool one_host) const {
  if (!interfaces.empty()) {
    return {interfaces.front().ip};
  }
  return one_host ? loopback_ips() : wildcard_ips();
}

Descriptor Participant::listen(const std::vector<Ip>& ips,
                               const std::vector<std::uint16_t>& candidates) const {
  // A port can be taken for just a moment: Linux may refuse both of two ranks that listen on it at
  // once, and a child holds a closed listener until its exec. Time is left to report a real lack.
  const TimePoint until =
      Clock::now() + std::min<Duration>(wait_for_a_port, (deadline() - Clock::now()) / 2);
  Descriptor listener = listen_on_first_free(ips, candidates);
  for (Backoff backoff; !listener && Clock::now() < until;) {
    backoff.pause(until);
    listener = listen_on_first_free(ips, candidates);
  }
  if (listener) {
    return listener;
  }
  if (!port_range) {
    fail(ErrorCode::rendezvous, "no port is free on {}", own_host_name());
  }
  fail(ErrorCode::rendezvous,
       "every port of {}={} is in use on {}; it needs one for each process on the host",
       port_range.name, port_range.text, own_host_name());
}

Listeners Participant::listen_as(Peer& peer, const std::optional<Ip>& outward) const {
  const std::vector<Interface> chosen =
      interfaces.empty() && outward ? interfaces_set_for_gloo() : interfaces;
  Listeners listeners;
  if (chosen.empty()) {
    listeners.tcp.push_back(listen(ips_to_listen_at(!outward), ports));
  } else {
    listeners.tcp = listen_at_each(*this, chosen);
  }
  const SocketAddress bound = SocketAddress::local_end_of(listeners.tcp.front());
  peer.tcp_address = outward && chosen.empty() ? outward->at(bound.port()) : bound;
  for (std::size_t index = 1; index < chosen.size(); ++index) {
    peer.more_tcp_addresses.push_back(chosen[index].ip.at(bound.port()));
  }
  peer.unix_address = SocketAddress::abstract_unix("hocket-" + to_hex(random_bytes(12)));
  listeners.local = listen_on(peer.unix_address);
  return listeners;
}

std::string reason_in(const std::exception& error) {
  constexpr std::string_view prefix = "hocket: ";
  const std::string_view text = error.what();
  return std::string(text.substr(text.starts_with(prefix) ? prefix.size() : 0));
}

}  // namespace hocket::detail::meeting
