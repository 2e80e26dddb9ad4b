#pragma once

#include "net/handshake.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::test {

/// Makes `handshake` by hand, as a stranger or another release would, and gives its verdict.
inline detail::Handshake::State shake_hands(const detail::Descriptor& socket,
                                            detail::Handshake handshake) {
  using detail::meeting::Io;
  const detail::TimePoint deadline = detail::Clock::now() + std::chrono::seconds(30);
  for (std::string input;
       detail::meeting::send_all(socket.get(), handshake.take_output(), deadline) == Io::done &&
       handshake.wanted() > 0 &&
       detail::meeting::receive_up_to(socket.get(), input, handshake.wanted(), deadline) ==
           Io::done;
       input.clear()) {
    handshake.feed(input);
  }
  return handshake.state();
}

}  // namespace hocket::test
