#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "net/handshake.hpp"
#include "rendezvous/invitation.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail::meeting {

/// Where rank 0 waits for the others. Its own user's processes on its own host come in by the Unix
/// socket, on the kernel's word. All others come by TCP, with a key and under TLS.
struct Door {
  Descriptor local;
  Descriptor tcp;
  Invitation invitation;  ///< Its one member is this door.
};

/// The Unix socket beside the TCP listener that was asked for at `ip` and `port`.
SocketAddress local_door_at(const Ip& ip, std::uint16_t port);

/// A door for `invitation` at one of `ips`, unless the port is taken.
std::optional<Door> open_door_at(const std::vector<Ip>& ips, std::uint16_t port,
                                 Invitation invitation);

/// A door on any port and with an invitation of its own, on loopback if `one_host`.
Door open_new_door(const Participant& self, bool one_host);

enum class Entrance { local, tcp };

/// What both sides of a door must prove. Throws if that takes the user's key, and there is none.
Credentials credentials_for_door(const Participant& self, const Invitation& invitation,
                                 Entrance entrance);

/// Whether TCP takes the user's key.
bool needs_user_key(const Participant& self);

/// The same key, for vouching for what goes through a store or a multicast group. One that nobody
/// else has, if there is none.
Key signing_key(const Participant& self, const Invitation& invitation);

}  // namespace hocket::detail::meeting
