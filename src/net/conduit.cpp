#include "net/conduit.hpp"

#include <sys/socket.h>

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
    return tls_->send(head, body);
  }
  std::array<iovec, 2> parts{{{const_cast<std::byte*>(head.data()), head.size()},
                              {const_cast<std::byte*>(body.data()), body.size()}}};
  msghdr header{};
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  return sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
}

ssize_t Conduit::receive(void* bytes, std::size_t most) {
  return tls_ ? tls_->receive(bytes, most) : recv(socket_.get(), bytes, most, 0);
}

std::string explain_ending(int error) {
  if (error == EBADMSG) {
    return Tls::explain_latest_failure();
  }
  return error == 0 ? "it was closed" : errno_text(error);
}

}  // namespace hocket::detail
