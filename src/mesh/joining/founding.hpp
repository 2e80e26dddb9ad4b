#pragma once

#include "mesh/joining/notices.hpp"
#include "net/event_loop.hpp"
#include "rendezvous/methods/method.hpp"

namespace hocket::detail::meeting {

/// Rank 0's side of a meeting: it sponsors all the others, and admits them together.
Admission found(const Participant& self, EventLoop& loop, RendezvousMethod& method, Door door);

}  // namespace hocket::detail::meeting
