#pragma once

#include <memory>

#include "engine/data_channel.hpp"
#include "failure/monitor.hpp"

namespace hocket::detail {

/// The channel "gloo", for host memory. Gloo connects during the group's first collective.
std::unique_ptr<DataChannel> make_gloo_channel(const Members& members, Monitor& monitor);

}  // namespace hocket::detail
