#pragma once

#include <functional>
#include <memory>
#include <string>

#include "hocket/options.hpp"
#include "rendezvous/protocol/venue.hpp"

namespace hocket::detail::meeting {

/// How this process was started, and so where it meets the others.
struct Launch {
  std::string launcher;
  std::string place{};  ///< "at node-a:29500" or "through PMIx". Empty in a world of one.
  std::function<std::unique_ptr<Venue>()> make_venue{};
};

/// Reads the options and the environment, and sets the rank, size and job of `self`, which must
/// outlive the result. Does no I/O.
Launch plan_launch(const Options& options, Participant& self);

}  // namespace hocket::detail::meeting
