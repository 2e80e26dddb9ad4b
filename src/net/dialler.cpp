#include "net/dialler.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace hocket::detail {

Dialler::Dialler(EventLoop& loop, std::vector<SocketAddress> addresses, const Key& key,
                 Handlers handlers)
    : loop_(loop), addresses_(std::move(addresses)), key_(key), handlers_(std::move(handlers)) {}

void Dialler::start(Duration delay) {
  EventLoop::Task task = [alive = weak_from_this()] {
    if (const auto self = alive.lock()) {
      self->attempt();
    }
  };
  if (delay == Duration::zero()) {
    loop_.post(std::move(task));
  } else {
    loop_.post_after(delay, std::move(task));
  }
}

void Dialler::attempt() {
  Descriptor socket = start_connecting(addresses_.front());
  if (!socket) {
    on_failure(errno == ECONNREFUSED ? Connection::Ending::refused : Connection::Ending::silenced,
               errno);
    return;
  }
  connection_ =
      std::make_shared<Connection>(loop_, std::move(socket), Handshake::Role::dialler, key_);
  connection_->start({
      .on_authenticated =
          [this] {
            const auto self = shared_from_this();
            handlers_.on_connected(std::move(connection_));
          },
      .on_end = [this](Connection::Ending ending, int error) { on_failure(ending, error); },
  });
}

void Dialler::on_failure(Connection::Ending ending, int error) {
  const auto self = shared_from_this();
  connection_.reset();
  // A hang-up or a full backlog is a busy listener. Anything else rules the address out.
  const bool busy = ending == Connection::Ending::hung_up || error == EAGAIN;
  if (!busy && addresses_.size() > 1) {
    addresses_.erase(addresses_.begin());
    start();
  } else if (ending == Connection::Ending::refused) {
    handlers_.on_refused();
  } else {
    start(pause_);
    pause_ = std::min<Duration>(2 * pause_, std::chrono::milliseconds(500));
    handlers_.on_setback(error);
  }
}

}  // namespace hocket::detail
