#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rendezvous/init_method.hpp"
#include "rendezvous/venue.hpp"

// Each venue keeps a reference to the Participant. `one_host` says that the launcher knows all
// ranks to be on one host, so that the meeting itself can stay on loopback.

namespace hocket::detail::meeting {

/// Rank 0 listens on `host`, on the first of `ports` that is free.
std::unique_ptr<Venue> address_venue(const Participant& self, std::string host,
                                     std::vector<std::uint16_t> ports, bool one_host);

}  // namespace hocket::detail::meeting
