#pragma once

#include <string>

#include "mesh/joining/notices.hpp"
#include "rendezvous/methods/method.hpp"

// Both run on the calling thread, within the timeout, and leave nothing open but the listeners.

namespace hocket::detail::meeting {

/// Leads or joins the meeting by `method`, which `place` describes for messages.
Admission attend(const Participant& self, RendezvousMethod& method, const std::string& place);

/// Applies to a running job, and waits for its `grow()`.
Admission join(const Participant& self, Invitation invitation);

}  // namespace hocket::detail::meeting
