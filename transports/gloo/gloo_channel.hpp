#pragma once

#include "engine/data_channel.hpp"
#include "failure/monitor.hpp"

namespace hocket::detail {

/// Hands the collectives of two ranks or more to Gloo, which connects during the first.
void add_gloo(DataChannel& channel, Monitor& monitor);

}  // namespace hocket::detail
