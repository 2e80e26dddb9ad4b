#include "net/dialler.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace hocket::detail {

namespace {

/// The kernel would go on for minutes, with ever longer pauses.
constexpr Duration longest_attempt = std::chrono::milliseconds(3500);
constexpr Duration longest_pause = std::chrono::milliseconds(500);

}  // namespace

Dialler::Dialler(EventLoop& loop, std::vector<SocketAddress> addresses,
                 const Credentials& credentials, const Liveness& liveness, Handlers handlers)
    : loop_(loop),
      addresses_(std::move(addresses)),
      credentials_(credentials),
      liveness_(liveness),
      handlers_(std::move(handlers)) {}

Duration Dialler::silence() const {
  const bool is_connected = connection_ && !Liveness::is_still_connecting(connection_->socket());
  return is_connected ? Liveness::silence_on(connection_->socket()) : unanswered_for_;
}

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
  Descriptor socket = start_connecting(addresses_.front(), source_);
  if (!socket) {
    on_failure(errno == ECONNREFUSED ? Connection::Ending::refused : Connection::Ending::silenced,
               errno);
    return;
  }
  liveness_.retry_briskly(socket);
  liveness_.probe(socket);
  connection_ = std::make_shared<Connection>(loop_, std::move(socket), Handshake::Role::dialler,
                                             credentials_);
  connection_->start({
      .on_authenticated =
          [this] {
            const auto self = shared_from_this();
            handlers_.on_connected(std::move(connection_));
          },
      .on_end = [this](Connection::Ending ending, int error) { on_failure(ending, error); },
  });
  if (addresses_.front().family() != AF_UNIX) {
    loop_.post_after(longest_attempt,
                     [alive = weak_from_this(), made = std::weak_ptr(connection_)] {
                       const auto self = alive.lock();
                       if (self && self->connection_ && self->connection_ == made.lock() &&
                           Liveness::is_still_connecting(self->connection_->socket())) {
                         self->on_failure(Connection::Ending::silenced, ETIMEDOUT);
                       }
                     });
  }
}

void Dialler::on_failure(Connection::Ending ending, int error) {
  const auto self = shared_from_this();
  connection_.reset();
  const TimePoint now = Clock::now();
  const Duration tried_for = now - std::exchange(last_failure_, now);
  unanswered_for_ = Liveness::means_silence(error) ? unanswered_for_ + tried_for : Duration::zero();
  // A hang-up or a full backlog is a busy listener. Anything else rules the address out.
  const bool busy = ending == Connection::Ending::hung_up || error == EAGAIN;
  if (!busy && addresses_.size() > 1) {
    addresses_.erase(addresses_.begin());
    start();
  } else if (ending == Connection::Ending::refused) {
    handlers_.on_refused();
  } else {
    start(pause_);
    pause_ = std::min(2 * pause_, longest_pause);
    handlers_.on_setback(error);
  }
}

}  // namespace hocket::detail
