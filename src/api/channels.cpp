#include "api/channels.hpp"

#include "base/errors.hpp"
#include "gpu/gpu_channel.hpp"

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
    fail(ErrorCode::unsupported, "the channel is \"nccl\", but NCCL cannot be used: {}", reason);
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

Channels::Channels(ChannelKind kind, const Members& members, Monitor& monitor, Crew& crew)
    : uses_gloo_(kind == ChannelKind::gloo && members.size() > 1),
      native_(
          members, monitor, crew,
          kind == ChannelKind::shm || kind == ChannelKind::tcp ? kind : ChannelKind::automatic) {
#ifdef HOCKET_HAS_GLOO
  if (uses_gloo_) {
    add_gloo(stack_, monitor);
  }
#endif
  // NCCL's connections are its own, so an encrypted job stages CUDA tensors instead.
  add_gpu_support(stack_, monitor,
                  members.mesh()->keys().encrypts ? NcclUse::never : nccl_use_of(kind));
}

Tensor Channels::allocate_shared(const Sizes& sizes, DType dtype) {
  return uses_gloo_ ? Tensor::empty(sizes, dtype) : native_.allocate_shared(sizes, dtype);
}

std::string_view Channels::transport_to(int peer) const {
  return uses_gloo_ ? "gloo" : native_.transport_to(peer);
}

}  // namespace hocket::detail
