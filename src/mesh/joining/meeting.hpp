#pragma once

#include <string>

#include "hocket/options.hpp"
#include "mesh/joining/notices.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

/// Follows the invitation in `options`, or else finds the launcher and meets the other ranks.
Admission meet(const Options& options, meeting::Participant& self);

struct MeetingPlan {
  /// "torchrun, rank 1 of 4, meeting through the agent's store at node-a:29500".
  std::string launcher;
  std::string key;  ///< Where that comes from.
};

/// What `meet` would do. Sends nothing, and refuses the same bad settings.
MeetingPlan describe_meeting(const Options& options = {});

}  // namespace hocket::detail
