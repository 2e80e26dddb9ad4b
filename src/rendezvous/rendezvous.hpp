#pragma once

#include <string>

#include "hocket/options.hpp"
#include "rendezvous/roster.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// Finds the launcher and meets the other ranks, within the timeout. Runs on the calling thread and
/// leaves nothing open but the roster's listeners.
Roster meet(const Options& options, const Settings& settings);

/// One line on what `meet` would do, such as "torchrun, rank 1 of 4, meeting through the agent's
/// store at node-a:29500". Sends nothing, and refuses the same bad settings as `meet`.
std::string describe_launcher(const Options& options = {});

}  // namespace hocket::detail
