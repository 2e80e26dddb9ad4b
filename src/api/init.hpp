#pragma once

#include "hocket/communicator.hpp"
#include "rendezvous/roster.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// The rest of `init()`, once the ranks have met.
Communicator open_world(Roster met, const Settings& settings);

}  // namespace hocket::detail
