#include "api/channels.hpp"

#include "base/errors.hpp"
#include "gpu/gpu_channel.hpp"
#include "native/native_channel.hpp"

#ifdef HOCKET_HAS_GLOO
#include "gloo/gloo_channel.hpp"
#endif

namespace hocket::detail {

namespace {

void check_nccl_available() {
  try {
    cuda_runtime();
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    fail(ErrorCode::unsupported, "the channel is \"nccl\", but {}",
         reason.substr(reason.find(' ') + 1));
  }
  if (const std::string reason = why_no_nccl(); !reason.empty()) {
    fail(ErrorCode::unsupported, "the channel is \"nccl\", but NCCL cannot be loaded: {}", reason);
  }
}

NcclUse nccl_use_of(ChannelKind kind) {
  if (kind == ChannelKind::nccl) {
    return NcclUse::always;
  }
  return kind == ChannelKind::automatic ? NcclUse::if_it_suits : NcclUse::never;
}

}  // namespace

void check_channel_available(ChannelKind kind) {
#ifndef HOCKET_HAS_GLOO
  if (kind == ChannelKind::gloo) {
    fail(ErrorCode::unsupported, "this build has no \"{}\" channel", to_string(kind));
  }
#endif
  if (kind == ChannelKind::nccl) {
    check_nccl_available();
  }
}

std::unique_ptr<DataChannel> make_channel(ChannelKind kind, const Members& members,
                                          Monitor& monitor) {
#ifdef HOCKET_HAS_GLOO
  if (kind == ChannelKind::gloo) {
    return with_gpu_support(make_gloo_channel(members, monitor), monitor, NcclUse::never);
  }
#endif
  // Beside NCCL, the native channel carries CPU tensors and whatever is staged.
  const ChannelKind host = kind == ChannelKind::nccl ? ChannelKind::automatic : kind;
  return with_gpu_support(std::make_unique<NativeChannel>(members, monitor, host), monitor,
                          nccl_use_of(kind));
}

}  // namespace hocket::detail
