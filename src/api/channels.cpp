#include "api/channels.hpp"

#include "base/errors.hpp"
#include "native/native_channel.hpp"

namespace hocket::detail {

void check_channel_available(ChannelKind kind) {
  if (kind == ChannelKind::gloo || kind == ChannelKind::nccl) {
    fail(ErrorCode::unsupported, "this build has no \"{}\" channel", to_string(kind));
  }
}

std::unique_ptr<DataChannel> make_channel(ChannelKind kind, const Members& members,
                                          Monitor& monitor) {
  return std::make_unique<NativeChannel>(members, monitor, kind);
}

}  // namespace hocket::detail
