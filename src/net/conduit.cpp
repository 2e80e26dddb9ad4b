#include "net/conduit.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/errors.hpp"

namespace hocket::detail {

ssize_t Conduit::secure(const Handshake& handshake) {
  if (is_secured_ || !handshake.encrypts()) {
    return 1;
  }
  if (!tls_) {
    tls_ = Tls::start(socket_.get(), handshake.role(), handshake.session_key());
  }
  errno = EBADMSG;
  const ssize_t result = tls_ ? tls_->shake_hands() : -1;
  is_secured_ = result > 0;
  return result;
}

ssize_t Conduit::send(Bytes head, Bytes body) {
  if (tls_) {
    return send_encrypted(head, body);
  }
  std::array<iovec, 2> parts{{{const_cast<std::byte*>(head.data()), head.size()},
                              {const_cast<std::byte*>(body.data()), body.size()}}};
  msghdr header{};
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  return sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
}

ssize_t Conduit::send_encrypted(Bytes head, Bytes body) {
  std::array<std::byte, Tls::longest_record> joined;  // So that a small message is one packet.
  ssize_t total = 0;
  while (!head.empty() || !body.empty()) {
    Bytes next = head.empty() ? body : head;
    if (!head.empty() && head.size() < joined.size()) {
      const Bytes fitting = body.first(std::min(body.size(), joined.size() - head.size()));
      next = {joined.begin(),
              std::ranges::copy(fitting, std::ranges::copy(head, joined.begin()).out).out};
    }
    const ssize_t sent =
        tls_->send(next.data(), next.size(), head.size() + body.size() > Tls::longest_record);
    if (sent <= 0) {
      return total > 0 ? total : sent;
    }
    const std::size_t of_head = std::min<std::size_t>(sent, head.size());
    head = head.subspan(of_head);
    body = body.subspan(sent - of_head);
    total += sent;
  }
  return total;
}

ssize_t Conduit::receive(void* bytes, std::size_t most) {
  if (!tls_) {
    return recv(socket_.get(), bytes, most, 0);
  }
  ssize_t total = 0;
  while (std::cmp_less(total, most)) {
    const ssize_t got = tls_->receive(static_cast<std::byte*>(bytes) + total, most - total);
    if (got <= 0) {
      return total > 0 ? total : got;
    }
    total += got;
  }
  return total;
}

std::string explain_ending(int error) {
  if (error == EBADMSG) {
    return Tls::explain_latest_failure();
  }
  return error == 0 ? "it was closed" : errno_text(error);
}

}  // namespace hocket::detail
