#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/descriptor.hpp"
#include "net/tls.hpp"

namespace hocket::detail {

/// A connected, non-blocking socket, which encrypts its bytes if the handshake has agreed on that.
/// Calls answer as send and recv do, and as `Tls` says.
class Conduit {
 public:
  using Bytes = std::span<const std::byte>;

  Conduit() = default;
  explicit Conduit(Descriptor socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] const Descriptor& socket() const { return socket_; }

  /// Does what an accepted `handshake` leaves to do. Positive when done; after EAGAIN, repeat it
  /// when the socket is readable.
  ssize_t secure(const Handshake& handshake);

  /// Sends `head` and then `body`. All that it does not take must be the next that it is given.
  ssize_t send(Bytes head, Bytes body = {});
  /// Less than `most` means that no more can be had until the socket is readable.
  ssize_t receive(void* bytes, std::size_t most);

 private:
  Descriptor socket_;
  std::unique_ptr<Tls> tls_;
  bool is_secured_ = false;
};

/// Why a conduit ended with this errno, which is zero if its peer closed it.
std::string explain_ending(int error);

}  // namespace hocket::detail
