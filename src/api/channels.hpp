#pragma once

#include <memory>

#include "engine/data_channel.hpp"
#include "failure/monitor.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::detail {

/// Throws `unsupported` if this build or machine lacks the channel.
void check_channel_available(ChannelKind kind);

/// Never blocks: a channel connects when it is first used.
std::unique_ptr<DataChannel> make_channel(ChannelKind kind, const Members& members,
                                          Monitor& monitor);

}  // namespace hocket::detail
