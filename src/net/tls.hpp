#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "net/handshake.hpp"

namespace hocket::detail {

/// TLS 1.3 with a pre-shared key, over a non-blocking socket that it does not own. One thread at a
/// time may use it.
///
/// Calls answer as send and recv do: -1 with errno, which is EAGAIN if they should be repeated, and
/// EBADMSG for good once either end has found bytes that were altered, or OpenSSL has given up.
class Tls {
 public:
  using Bytes = std::span<const std::byte>;

  /// Well within what AES-GCM allows for one key.
  static constexpr std::uint64_t usual_records_per_key = std::uint64_t{1} << 22U;
  static constexpr std::size_t longest_record = 16384;

  /// Null if OpenSSL refuses.
  static std::unique_ptr<Tls> start(int socket, Handshake::Role role, const Key& key,
                                    std::uint64_t records_per_key = usual_records_per_key);
  /// What was behind the latest EBADMSG in this process.
  static std::string explain_latest_failure();

  virtual ~Tls() = default;

  /// Positive when done. It only ever waits to read, as its messages fit any socket's buffer.
  virtual ssize_t shake_hands() = 0;
  /// Sends `head` and then `body`. All that it does not take must be the next that it is given.
  virtual ssize_t send(Bytes head, Bytes body) = 0;
  /// Less than `most` means that no more can be had until the socket is readable.
  virtual ssize_t receive(void* bytes, std::size_t most) = 0;
};

}  // namespace hocket::detail
