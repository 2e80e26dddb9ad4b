#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/futex_event.hpp"
#include "net/connection.hpp"
#include "net/socket.hpp"

namespace hocket::detail {

/// A Connection for a thread that is not the loop's, and has nothing to do but wait for it.
class Visit {
 public:
  struct Ending {
    int error = 0;
    Handshake handshake;
  };

  /// `socket` may still be connecting.
  Visit(EventLoop& loop, Descriptor socket, const Credentials& credentials);

  /// Whether the handshake has succeeded by then.
  bool await_entry(TimePoint until);
  void send(const std::string& frame);
  /// Empty if the time is up, or the connection has ended.
  std::optional<std::string> receive(TimePoint until);
  /// Empty until the connection has ended, and all its frames have been received.
  [[nodiscard]] std::optional<Ending> ending();
  [[nodiscard]] const SocketAddress& local_end() const { return local_end_; }

 private:
  void update(const auto& change);
  bool await(TimePoint until, const auto& has_happened);

  EventLoop& loop_;
  SocketAddress local_end_;
  std::mutex mutex_;
  FutexEvent changed_;
  bool has_entered_ = false;
  std::deque<std::string> frames_;
  std::optional<Ending> ending_;
  OnLoop<std::shared_ptr<Connection>> connection_{loop_};
};

}  // namespace hocket::detail
