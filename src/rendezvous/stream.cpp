#include "rendezvous/stream.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <thread>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail::meeting {

namespace {

/// Calls `move_some`, which is a send or a receive, until `offset` reaches `size`.
template <class Move>
Io transfer(int fd, short events, std::size_t& offset, std::size_t size, TimePoint deadline,
            Move move_some) {
  while (offset < size) {
    const ssize_t moved = move_some();
    if (moved > 0) {
      offset += static_cast<std::size_t>(moved);
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      return Io::closed;
    } else if (!wait_until_ready(fd, events, deadline)) {
      return Io::timed_out;
    }
  }
  return Io::done;
}

}  // namespace

int milliseconds_until(TimePoint deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

bool wait_until_ready(int fd, short events, TimePoint deadline) {
  pollfd watched{.fd = fd, .events = events};
  do {
    const int ready = poll(&watched, 1, milliseconds_until(deadline));
    if (ready > 0) {
      return true;
    }
    if (ready < 0 && errno != EINTR) {
      fail_with_errno("wait for a socket");
    }
  } while (Clock::now() < deadline);
  return false;
}

Descriptor dial(const SocketAddress& address, TimePoint deadline) {
  Descriptor socket = start_connecting(address);
  if (!socket) {
    return {};
  }
  int result =
      wait_until_ready(socket.get(), POLLOUT, deadline) ? connect_result(socket) : ETIMEDOUT;
  // TCP lets a socket that dials an unused local port be given that port, and so reach itself.
  if (result == 0 && SocketAddress::local_end_of(socket).to_string() == address.to_string()) {
    result = ECONNREFUSED;
  }
  errno = result;
  return result == 0 ? std::move(socket) : Descriptor();
}

Io send_all(int fd, std::string_view bytes, TimePoint deadline) {
  std::size_t sent = 0;
  return transfer(fd, POLLOUT, sent, bytes.size(), deadline, [&] {
    return send(fd, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
  });
}

Io receive_up_to(int fd, std::string& bytes, std::size_t size, TimePoint deadline) {
  std::size_t held = bytes.size();
  bytes.resize(std::max(held, size));
  const Io result = transfer(fd, POLLIN, held, size, deadline,
                             [&] { return recv(fd, &bytes[held], size - held, MSG_DONTWAIT); });
  bytes.resize(held);
  return result;
}

void Backoff::pause(TimePoint deadline) {
  using namespace std::chrono_literals;
  const TimePoint now = Clock::now();
  std::this_thread::sleep_for(
      std::min(deadline - now, std::clamp<Duration>((now - start_) / 8, 1ms, 250ms)));
}

}  // namespace hocket::detail::meeting
