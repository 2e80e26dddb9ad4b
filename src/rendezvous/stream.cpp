#include "rendezvous/stream.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <thread>
#include <utility>

#include "base/errors.hpp"
#include "base/wire.hpp"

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
    } else if (moved < 0 && errno == EBADMSG) {
      return Io::altered;
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      return Io::closed;
    } else if (!wait_until_ready(fd, events, deadline)) {
      return Io::timed_out;
    }
  }
  return Io::done;
}

Io fill_up_to(int fd, std::string& bytes, std::size_t size, TimePoint deadline, auto receive) {
  std::size_t held = bytes.size();
  bytes.resize(std::max(held, size));
  const Io result = transfer(fd, POLLIN, held, size, deadline,
                             [&] { return receive(&bytes[held], size - held); });
  bytes.resize(held);
  return result;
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

Io send_all(Conduit& conduit, std::string_view bytes, TimePoint deadline) {
  std::size_t sent = 0;
  return transfer(conduit.socket().get(), POLLOUT, sent, bytes.size(), deadline,
                  [&] { return conduit.send(std::as_bytes(std::span(bytes).subspan(sent))); });
}

Io receive_up_to(int fd, std::string& bytes, std::size_t size, TimePoint deadline) {
  return fill_up_to(fd, bytes, size, deadline,
                    [&](char* to, std::size_t most) { return recv(fd, to, most, MSG_DONTWAIT); });
}

Io shake_hands(int fd, Handshake& handshake, TimePoint deadline) {
  // The output is far smaller than any socket buffer, so sending never has to wait.
  while (send_all(fd, handshake.take_output(), deadline) == Io::done) {
    if (handshake.wanted() == 0) {
      return Io::done;
    }
    std::string input;
    if (const Io result = receive_up_to(fd, input, 1, deadline); result != Io::done) {
      return result;
    }
    receive_up_to(fd, input, handshake.wanted(), {});  // Junk shows at once, however short it is.
    handshake.feed(input);
  }
  return Io::closed;
}

Io shake_hands(Conduit& conduit, Handshake& handshake, TimePoint deadline) {
  const int fd = conduit.socket().get();
  const Io result = shake_hands(fd, handshake, deadline);
  if (result != Io::done || handshake.state() != Handshake::State::accepted) {
    return result;
  }
  std::size_t is_secure = 0;
  return transfer(fd, POLLIN, is_secure, 1, deadline, [&] { return conduit.secure(handshake); });
}

Io FrameReader::read(Conduit& conduit, std::string& frame, TimePoint deadline) {
  const auto fill = [&](std::string& bytes, std::size_t size) {
    return fill_up_to(conduit.socket().get(), bytes, size, deadline,
                      [&](char* to, std::size_t most) { return conduit.receive(to, most); });
  };
  Io result = fill(header_, sizeof(std::uint32_t));
  if (result == Io::done) {
    const std::uint32_t length = *decode<std::uint32_t>(header_);
    result = length > longest_ ? Io::closed : fill(body_, length);
  }
  if (result == Io::done) {
    header_.clear();
    frame = std::exchange(body_, {});
  }
  return result;
}

void Backoff::pause(TimePoint deadline) {
  using namespace std::chrono_literals;
  const TimePoint now = Clock::now();
  std::this_thread::sleep_for(
      std::min(deadline - now, std::clamp<Duration>((now - start_) / 8, 1ms, 250ms)));
}

}  // namespace hocket::detail::meeting
