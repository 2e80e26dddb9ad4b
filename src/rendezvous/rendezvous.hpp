#pragma once

#include "hocket/options.hpp"
#include "rendezvous/roster.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// Finds the launcher and meets the other ranks, within the timeout. Runs on the calling thread and
/// leaves nothing open but the roster's listeners.
Roster meet(const Options& options, const Settings& settings);

}  // namespace hocket::detail
