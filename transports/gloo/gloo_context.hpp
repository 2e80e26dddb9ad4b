#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gloo/gloo_worker.hpp"
#include "net/socket.hpp"

namespace gloo {
class Context;
}

namespace hocket::detail {

// Gloo's own TCP connections for one group. They are made pair by pair and not through a Gloo
// store, so that connecting can be interrupted; stores are also where Gloo's versions differ.
// All of this runs on `worker`, and whatever blocks does so through its `await`.

using GlooContext = std::shared_ptr<gloo::Context>;

/// If a connection is reset just as it is made, the peer's Gloo throws on its own thread and ends
/// the process. So a rank that gives up while connecting keeps its sockets until the others have
/// heard.
inline constexpr std::chrono::milliseconds gloo_connecting_grace{200};

/// Where a rank expects one peer to connect.
struct GlooAddress {
  std::uint64_t length = 0;
  std::array<char, 248> bytes{};
};

/// Listens on the host of `own`, and writes the address for each peer.
GlooContext open_gloo_context(GlooWorker& worker, const SocketAddress& own, int rank,
                              std::span<GlooAddress> for_peers);

void connect_gloo_context(GlooWorker& worker, gloo::Context& context,
                          std::span<const GlooAddress> from_peers);

}  // namespace hocket::detail
