#include "net/visit.hpp"

#include <utility>

namespace hocket::detail {

void Visit::update(const auto& change) {
  const std::scoped_lock lock(mutex_);
  change();
  changed_.notify();
}

bool Visit::await(TimePoint until, const auto& has_happened) {
  bool result = false;
  changed_.await(until, [&] {
    const std::scoped_lock lock(mutex_);
    result = has_happened();
    return result || ending_;
  });
  return result;
}

Visit::Visit(EventLoop& loop, Descriptor socket, const Credentials& credentials)
    : loop_(loop), local_end_(SocketAddress::local_end_of(socket)) {
  constexpr std::size_t longest_answer = std::size_t{1} << 28U;
  loop.run_and_wait([&] {
    Connection& connection = *connection_.emplace(std::make_shared<Connection>(
        loop, std::move(socket), Handshake::Role::dialler, credentials));
    connection.allow_frames_of(longest_answer);
    connection.start({
        .on_authenticated = [this] { update([&] { has_entered_ = true; }); },
        .on_frame = [this](const std::string& frame,
                           Descriptor /*attached*/) { update([&] { frames_.push_back(frame); }); },
        .on_end = [this, &connection](
                      Connection::Ending,
                      int error) { update([&] { ending_ = {error, connection.handshake()}; }); },
    });
  });
}

bool Visit::await_entry(TimePoint until) {
  return await(until, [this] { return has_entered_; });
}

void Visit::send(const std::string& frame) {
  loop_.post([this, frame] { (*connection_)->send(frame); });
}

std::optional<std::string> Visit::receive(TimePoint until) {
  if (!await(until, [this] { return !frames_.empty(); })) {
    return std::nullopt;
  }
  const std::scoped_lock lock(mutex_);
  std::string frame = std::move(frames_.front());
  frames_.pop_front();
  return frame;
}

std::optional<Visit::Ending> Visit::ending() {
  const std::scoped_lock lock(mutex_);
  return frames_.empty() ? ending_ : std::nullopt;
}

}  // namespace hocket::detail
