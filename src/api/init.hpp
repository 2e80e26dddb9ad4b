#pragma once

#include "hocket/communicator.hpp"
#include "mesh/joining/notices.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

/// The rest of `init()`, once the ranks have met or a newcomer has been taken in.
Communicator open_world(const meeting::Participant& self, Admission admission);

}  // namespace hocket::detail
