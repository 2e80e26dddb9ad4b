#include "mesh/joining/clones.hpp"

#include <algorithm>

#include "base/wire.hpp"

namespace hocket::detail::meeting {

void Clones::tell_apart(Peer& guest, const Ip& dialled_from, const Ip& dialled_to) {
  const bool is_genuine =
      dialled_from.is_loopback() ||
      (guest.host == own_host_
           ? std::ranges::count(interfaces(), dialled_from, &Interface::ip) > 0
           : first_seen_at_.try_emplace(encode(guest.host, dialled_to), dialled_from)
                     .first->second == dialled_from);
  if (!is_genuine) {
    guest.host = guest.machine = digest_of(encode(guest.host, dialled_from));
  }
}

}  // namespace hocket::detail::meeting
