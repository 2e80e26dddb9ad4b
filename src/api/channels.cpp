#include "api/channels.hpp"

#include "base/errors.hpp"
#include "native/native_channel.hpp"

#ifdef HOCKET_HAS_GLOO
#include "gloo/gloo_channel.hpp"
#endif

namespace hocket::detail {

void check_channel_available(ChannelKind kind) {
#ifdef HOCKET_HAS_GLOO
  if (kind == ChannelKind::gloo) {
    return;
  }
#endif
  if (kind == ChannelKind::gloo || kind == ChannelKind::nccl) {
    fail(ErrorCode::unsupported, "this build has no \"{}\" channel", to_string(kind));
  }
}

std::unique_ptr<DataChannel> make_channel(ChannelKind kind, const Members& members,
                                          Monitor& monitor) {
#ifdef HOCKET_HAS_GLOO
  if (kind == ChannelKind::gloo) {
    return make_gloo_channel(members, monitor);
  }
#endif
  return std::make_unique<NativeChannel>(members, monitor, kind);
}

}  // namespace hocket::detail
