#pragma once

#include <string_view>

#include "native/native_channel.hpp"

namespace hocket::detail {

/// Throws `unsupported` if this build or machine lacks the channel. Needs no other rank.
void check_channel_available(ChannelKind kind);

/// The layers that one group needs for a kind of channel.
class Channels {
 public:
  Channels(ChannelKind kind, const Members& members, Monitor& monitor, Crew& crew);

  [[nodiscard]] DataChannel& stack() { return stack_; }
  [[nodiscard]] NativeChannel& native() { return native_; }
  Tensor allocate_shared(const Sizes& sizes, DType dtype);
  /// How a collective's data travels to `peer`, for people.
  [[nodiscard]] std::string_view transport_to(int peer) const;
  [[nodiscard]] bool needs_several_flows() const { return native_.needs_several_flows(); }

 private:
  bool uses_gloo_;
  NativeChannel native_;
  DataChannel stack_{native_};
};

}  // namespace hocket::detail
