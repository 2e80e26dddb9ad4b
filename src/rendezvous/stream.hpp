#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "net/socket.hpp"

// Blocking socket I/O with deadlines, for the launchers' own protocols. Signals neither interrupt
// nor are raised.

namespace hocket::detail::meeting {

enum class Io { done, closed, timed_out };

/// The time until `deadline` as poll() wants it: rounded up, and never negative.
int milliseconds_until(TimePoint deadline);

/// False if the deadline comes before the poll `events` do.
bool wait_until_ready(int fd, short events, TimePoint deadline);

/// A connected socket, or an empty one with errno set.
Descriptor dial(const SocketAddress& address, TimePoint deadline);

Io send_all(int fd, std::string_view bytes, TimePoint deadline);

/// Appends to `bytes` until it holds `size`. What came before a timeout is kept.
Io receive_up_to(int fd, std::string& bytes, std::size_t size, TimePoint deadline);

/// Pauses between attempts: hardly at all at first, when the other side is probably just starting.
class Backoff {
 public:
  void pause(TimePoint deadline);

 private:
  TimePoint start_ = Clock::now();
};

}  // namespace hocket::detail::meeting
