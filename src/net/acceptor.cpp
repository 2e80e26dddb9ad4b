#include "net/acceptor.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

/// When there is a queue. A rank that is turned out tries again.
constexpr Duration longest_stay_when_full = std::chrono::seconds(1);
constexpr Duration accept_pause = std::chrono::milliseconds(10);

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Descriptor listener, Credentials credentials, Handlers handlers)
    : loop_(loop),
      listener_(std::move(listener)),
      watch_(loop, listener_.get()),
      credentials_(std::move(credentials)),
      handlers_(std::move(handlers)) {
  watch_.when_readable([this] { accept_waiting(); });
}

void Acceptor::after(Duration delay, std::function<void()> task) {
  loop_.post_after(delay, [alive = std::weak_ptr(alive_), task = std::move(task)] {
    if (!alive.expired()) {
      task();
    }
  });
}

void Acceptor::accept_waiting() {
  auto unproved = std::ranges::count_if(strangers_, &Stranger::may_be_turned_out);
  if (unproved == most_strangers) {
    const auto oldest = std::ranges::find_if(strangers_, &Stranger::may_be_turned_out);
    if (Clock::now() - oldest->arrived > longest_stay_when_full) {
      strangers_.erase(oldest);
      --unproved;
    }
  }
  if (unproved < most_strangers) {
    SocketAddress from;
    Descriptor socket = accept_from(listener_, &from);
    if (socket || errno == EAGAIN || errno == ECONNABORTED) {
      watch_.when_readable([this] { accept_waiting(); });
      if (socket && (!handlers_.may_try || handlers_.may_try(socket))) {
        admit(std::move(socket), from);
      }
      return;
    }
    if (handlers_.on_trouble) {
      handlers_.on_trouble(errno);
    } else if (!std::exchange(warned_, true)) {
      warn(fmt::format("cannot accept a connection, and will keep trying: {}", errno_text(errno)));
    }
  }
  after(accept_pause, [this] { accept_waiting(); });
}

void Acceptor::admit(Descriptor socket, const SocketAddress& from) {
  const auto connection = std::make_shared<Connection>(loop_, std::move(socket),
                                                       Handshake::Role::listener, credentials_);
  const auto entry = strangers_.insert(strangers_.end(), {connection, Clock::now()});
  connection->start({
      .on_authenticated =
          [this, entry] {
            std::shared_ptr<Connection> member = std::move(entry->connection);
            strangers_.erase(entry);
            handlers_.on_authenticated(std::move(member));
          },
      .on_end =
          [this, entry, from](Connection::Ending, int error) {
            if (handlers_.on_rejected) {
              handlers_.on_rejected(from, entry->connection->handshake(), error);
            }
            strangers_.erase(entry);
          },
  });
  after(longest_stay, [this] {
    const TimePoint now = Clock::now();
    strangers_.remove_if([&](const Stranger& each) {
      return each.may_be_turned_out() && now - each.arrived >= longest_stay;
    });
  });
}

}  // namespace hocket::detail
