#pragma once

#include <functional>
#include <list>
#include <memory>

#include "net/connection.hpp"
#include "net/socket.hpp"

namespace hocket::detail {

/// Accepts connections and hands on those that authenticate. Strangers are limited in number and
/// in how long they may stay. Lives on the event loop's thread.
class Acceptor {
 public:
  static constexpr std::ptrdiff_t most_strangers = 64;
  static constexpr Duration longest_stay = std::chrono::seconds(10);

  struct Handlers {
    std::function<void(std::shared_ptr<Connection>)> on_authenticated;
    /// A connection ended before that, with this errno.
    std::function<void(const SocketAddress& from, const Handshake&, int error)> on_rejected{};
    /// None can be accepted for now. Without it there is a warning.
    std::function<void(int error)> on_trouble{};
    /// Asked before a byte is read.
    std::function<bool(const Descriptor& socket)> may_try{};
  };

  Acceptor(EventLoop& loop, Descriptor listener, Credentials credentials, Handlers handlers);

  /// Only the destructor may follow.
  Descriptor release() { return std::move(listener_); }

 private:
  struct Stranger {
    std::shared_ptr<Connection> connection;
    TimePoint arrived;

    /// In TLS the dialler finishes first, and would not know to try again.
    [[nodiscard]] bool may_be_turned_out() const { return !connection->has_proof(); }
  };

  void accept_waiting();
  void admit(Descriptor socket, const SocketAddress& from);
  void after(Duration delay, std::function<void()> task);

  EventLoop& loop_;
  Descriptor listener_;
  EventLoop::Watch watch_;
  Credentials credentials_;
  Handlers handlers_;
  std::list<Stranger> strangers_;  ///< Oldest first.
  bool warned_ = false;
  std::shared_ptr<char> alive_ = std::make_shared<char>();
};

}  // namespace hocket::detail
