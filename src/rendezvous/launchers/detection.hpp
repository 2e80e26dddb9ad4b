#pragma once

#include <functional>
#include <memory>
#include <string>

#include "hocket/options.hpp"
#include "rendezvous/methods/method.hpp"

namespace hocket::detail::meeting {

/// How this process was started, and so where it meets the others.
struct Detection {
  std::string launcher;
  std::string place{};  ///< "at node-a:29500" or "through PMIx". Empty in a world of one.
  std::function<std::unique_ptr<RendezvousMethod>()> make_method{};
};

/// Reads the options and the environment, and sets the rank, size and job of `self`, which must
/// outlive the result. Does no I/O.
Detection detect_launcher(const Options& options, Participant& self);

}  // namespace hocket::detail::meeting
