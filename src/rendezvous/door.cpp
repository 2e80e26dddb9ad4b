#include "rendezvous/door.hpp"

#include <algorithm>
#include <utility>

#include "base/wire.hpp"
#include "rendezvous/user_key.hpp"

namespace hocket::detail::meeting {

SocketAddress local_door_at(const Ip& ip, std::uint16_t port) {
  return SocketAddress::abstract_unix("hocket-meeting-" + ip.at(port).to_string());
}

std::optional<Door> open_door_at(const std::vector<Ip>& ips, std::uint16_t port,
                                 Invitation invitation) {
  // In this order, since a guest that finds only the port open goes to fetch the user's key.
  Door door{listen_on(local_door_at(ips.front(), port)), listen_on_first_free(ips, {port}),
            std::move(invitation)};
  return door.tcp ? std::optional(std::move(door)) : std::nullopt;
}

Door open_new_door(const Participant& self, bool one_host) {
  std::vector<Ip> ips = self.ips_to_listen_at(one_host);
  // From the top of the range, which ranks fill from the bottom, so that it can be had again.
  Descriptor tcp = self.listen(ips, {self.ports.rbegin(), self.ports.rend()});
  const SocketAddress address = SocketAddress::local_end_of(tcp);
  const bool is_wildcard = ips == wildcard_ips();
  Descriptor local = listen_on(local_door_at(is_wildcard ? Ip() : Ip::of(address), address.port()));
  ips = is_wildcard ? loopback_ips() : std::vector{Ip::of(address)};
  if (is_wildcard) {
    std::ranges::copy(ips_to_advertise(), std::back_inserter(ips));
  }
  const Peer door = self.as_new_peer();
  return {std::move(local),
          std::move(tcp),
          {.salt = random_key(), .members = {{door.id, door.host, ips, address.port()}}}};
}

bool needs_user_key(const Participant& self) {
  return self.secret.empty() && !self.has_private_exchange;
}

Credentials credentials_for_door(const Participant& self, const Invitation& invitation,
                                 Entrance entrance) {
  const bool is_tcp = entrance == Entrance::tcp;
  const std::string secret = is_tcp && needs_user_key(self) ? user_key() : self.secret;
  // One that was delivered must be as rank 0 wrote it. In the others, each rank resolves the name.
  const Invitation::Member& door = invitation.members.front();
  const std::string terms = encode(self.job, secret, door.host != 0 ? encode(invitation) : "");
  return {key_of(door.id, JobKeys{invitation.salt, terms}.job()), is_tcp, door.id};
}

Key signing_key(const Participant& self, const Invitation& invitation) {
  try {
    return sign(credentials_for_door(self, invitation, Entrance::tcp).key, "signing");
  } catch (const Error&) {
    return random_key();  // Whoever knocks is told what is wrong.
  }
}

}  // namespace hocket::detail::meeting
