#include "api/channels.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "gpu/gpu_channel.hpp"
#include "native/rdma/rdma.hpp"

#ifdef HOCKET_HAS_GLOO
#include "gloo/gloo_channel.hpp"
#endif

namespace hocket::detail {

namespace {

void check_for(ChannelKind kind, const auto& check) {
  try {
    check();
  } catch (const Error& error) {
    fail(ErrorCode::unsupported, "the channel is \"{}\", but {}", to_string(kind),
         meeting::reason_in(error));
  }
}

void check_nccl_available() {
  check_for(ChannelKind::nccl, cuda_runtime);
  if (const std::string reason = why_no_nccl(); !reason.empty()) {
    fail(ErrorCode::unsupported, "the channel is \"nccl\", but NCCL cannot be used: {}", reason);
  }
}

/// NCCL's connections are its own, and cannot be encrypted.
NcclUse nccl_use_of(ChannelKind kind, const Members& members) {
  const Encryption encryption = members.mesh()->participant().settings.encryption;
  if (kind != ChannelKind::automatic || encryption == Encryption::always) {
    return kind == ChannelKind::nccl ? NcclUse::always : NcclUse::never;
  }
  const bool spans_hosts = std::ranges::max(members.hosts()) > 0;
  return spans_hosts && encryption != Encryption::never ? NcclUse::withheld : NcclUse::if_it_suits;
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
  if (kind == ChannelKind::rdma) {
    check_for(kind, check_rdma_available);
  }
}

Channels::Channels(ChannelKind kind, const Members& members, Monitor& monitor, Crew& crew)
    : uses_gloo_(kind == ChannelKind::gloo && members.size() > 1),
      native_(
          members, monitor, crew,
          kind == ChannelKind::gloo || kind == ChannelKind::nccl ? ChannelKind::automatic : kind) {
#ifdef HOCKET_HAS_GLOO
  if (uses_gloo_) {
    add_gloo(stack_, monitor);
  }
#endif
  add_gpu_support(stack_, monitor, nccl_use_of(kind, members));
}

Tensor Channels::allocate_shared(const Sizes& sizes, DType dtype) {
  return uses_gloo_ ? Tensor::empty(sizes, dtype) : native_.allocate_shared(sizes, dtype);
}

std::string_view Channels::transport_to(int peer) const {
  return uses_gloo_ ? "gloo" : native_.transport_to(peer);
}

}  // namespace hocket::detail
