#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"
#include "native/link.hpp"

namespace hocket::detail {

/// A link over one non-blocking socket, driven by whichever thread calls it.
class TcpLink final : public Link {
 public:
  /// What the link was last stalled on.
  struct Wants {
    bool data = false;
    bool room = false;
  };

  explicit TcpLink(Descriptor socket);

  bool send(const Outgoing& message) override;
  bool has_loans() override { return false; }
  const Envelope* peek() override;
  bool has_whole_message() override {
    return has_envelope_ && taken_ + buffered() >= envelope_.length;
  }
  bool take(std::byte* destination, Stores stores) override;
  const std::byte* view() override;
  bool release() override;

  [[nodiscard]] const std::shared_ptr<const Descriptor>& socket() const { return socket_; }
  /// The errno that ended the connection, or zero if the peer closed it.
  [[nodiscard]] std::optional<int> breakage() const { return breakage_; }
  /// Only `has_whole_message` may be called afterwards, as a waiting thread still might.
  void close() { socket_.reset(); }
  Wants take_wants() { return std::exchange(wants_, {}); }
  /// Whether closing the socket now could lose bytes that `send` has accepted.
  [[nodiscard]] bool has_unacknowledged() const;

 private:
  /// Takes the result of a send or receive that moved nothing, and notes it if it is final.
  bool is_just_not_ready(ssize_t result);
  /// Returns how many bytes came.
  std::size_t receive(std::byte* destination, std::size_t most);
  /// Tries to have `needed` bytes buffered in one run, reading up to `most` if more are waiting.
  bool buffer(std::size_t needed, std::size_t most);
  [[nodiscard]] std::size_t buffered() const { return end_ - begin_; }

  std::shared_ptr<const Descriptor> socket_;
  Wants wants_;
  std::optional<int> breakage_;
  std::size_t sent_ = 0;  ///< Of the message being sent, envelope included.

  std::vector<std::byte> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  Envelope envelope_;
  bool has_envelope_ = false;
  std::size_t taken_ = 0;  ///< Of the payload being taken.
};

}  // namespace hocket::detail
