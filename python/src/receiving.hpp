#pragma once

#include "communicator.hpp"

namespace hocket::python {

/// Waits for a receive into `out` that its caller cannot come back to, and returns its Status. If a
/// signal handler raises, the message is left for the next receive, or else the group fails.
nb::object finish_receive(PyCommunicator& group, PyRequest& request, nb::handle out);

}  // namespace hocket::python
