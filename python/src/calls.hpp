#pragma once

#include "communicator.hpp"

namespace hocket::python {

/// A collective as Python wrote it. What it lacks is null.
struct Collective {
  detail::Verb verb;
  nb::handle input;  ///< The `data` of one that may work in place.
  nb::handle out;
  nb::handle root;
  nb::handle op;
};

ReduceOp to_op(nb::handle op);

PyRequest start(PyCommunicator& self, const Collective& call, detail::Manner manner);

}  // namespace hocket::python
