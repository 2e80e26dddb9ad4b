#include "native/tcp/tcp_link.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace hocket::detail {

namespace {

/// A small message arrives with its envelope in one system call.
constexpr std::size_t read_ahead_bytes = 4096 + sizeof(Envelope);

}  // namespace

TcpLink::TcpLink(Descriptor socket) : socket_(std::make_shared<Descriptor>(std::move(socket))) {}

bool TcpLink::is_just_not_ready(ssize_t result) {
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
    return true;
  }
  breakage_ = breakage_.value_or(result < 0 ? errno : 0);
  return false;
}

bool TcpLink::send(const Outgoing& message) {
  const std::size_t of_envelope = std::min(sent_, sizeof(Envelope));
  const std::size_t of_payload = sent_ - of_envelope;
  const auto* envelope = reinterpret_cast<const std::byte*>(&message.envelope);
  std::array<iovec, 2> rest{{
      {const_cast<std::byte*>(envelope + of_envelope), sizeof(Envelope) - of_envelope},
      {const_cast<std::byte*>(message.payload + of_payload), message.envelope.length - of_payload},
  }};
  msghdr header{};
  header.msg_iov = rest.data();
  header.msg_iovlen = rest.size();
  const ssize_t written = sendmsg(socket_->get(), &header, MSG_NOSIGNAL);
  sent_ += std::max<ssize_t>(written, 0);
  if (sent_ == sizeof(Envelope) + message.envelope.length) {
    sent_ = 0;
    return true;
  }
  wants_.room = written >= 0 || is_just_not_ready(written);
  return false;
}

std::size_t TcpLink::receive(std::byte* destination, std::size_t most) {
  const ssize_t got = recv(socket_->get(), destination, most, 0);
  // An ended socket is always readable, so waiting on it would spin.
  wants_.data = got > 0 ? static_cast<std::size_t>(got) < most : is_just_not_ready(got);
  return std::max<ssize_t>(got, 0);
}

bool TcpLink::buffer(std::size_t needed, std::size_t most) {
  if (buffered() >= needed) {
    return true;
  }
  if (begin_ > 0 && (buffered() == 0 || begin_ + most > buffer_.size())) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, buffered());
    end_ -= std::exchange(begin_, 0);
  }
  if (buffer_.size() < begin_ + most) {
    buffer_.resize(begin_ + most + sizeof(Envelope));
  }
  end_ += receive(buffer_.data() + end_, most - buffered());
  return buffered() >= needed;
}

const Envelope* TcpLink::peek() {
  if (!has_envelope_) {
    if (!buffer(sizeof envelope_, read_ahead_bytes)) {
      return nullptr;
    }
    std::memcpy(&envelope_, buffer_.data() + begin_, sizeof envelope_);
    begin_ += sizeof envelope_;
    has_envelope_ = true;
  }
  return &envelope_;
}

bool TcpLink::take(std::byte* destination, Stores /*stores*/) {
  const std::size_t length = envelope_.length;
  if (const std::size_t ready = std::min(buffered(), length - taken_); ready > 0) {
    std::memcpy(destination + taken_, buffer_.data() + begin_, ready);
    begin_ += ready;
    taken_ += ready;
  }
  if (taken_ < length) {
    taken_ += receive(destination + taken_, length - taken_);
  }
  if (taken_ < length) {
    return false;
  }
  taken_ = 0;
  has_envelope_ = false;
  return true;
}

const std::byte* TcpLink::view() {
  const std::size_t length = envelope_.length;
  return buffer(length, length + sizeof(Envelope)) ? buffer_.data() + begin_ : nullptr;
}

bool TcpLink::release() {
  begin_ += envelope_.length;
  has_envelope_ = false;
  return true;
}

bool TcpLink::has_unacknowledged() const {
  int queued = 0;
  pollfd state{.fd = socket_->get(), .events = POLLRDHUP};
  // A peer that has closed its end has read all that it ever will.
  return ioctl(socket_->get(), SIOCOUTQ, &queued) == 0 && queued > 0 && poll(&state, 1, 0) <= 0;
}

}  // namespace hocket::detail
