#include "net/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/wire.hpp"
#include "net/socket.hpp"

namespace hocket::detail {

namespace {

// A user may have only so many descriptors in flight. They land soon, unless a receiver is stopped.
constexpr Duration after_refusal = std::chrono::milliseconds(20);
constexpr int most_refusals = 250;

/// The arguments of sendmsg and recvmsg, for some bytes and room for one descriptor.
struct Datagram {
  Datagram(char* bytes, std::size_t size) : vector{bytes, size} {
    header.msg_iov = &vector;
    header.msg_iovlen = 1;
  }

  void make_room_for_descriptor() {
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  void attach(int fd) {
    make_room_for_descriptor();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof fd);
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }

  int attached() {
    int fd = -1;
    const cmsghdr* rights = CMSG_FIRSTHDR(&header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof fd)) {
      std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    }
    return fd;
  }

  iovec vector;
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

Connection::Ending ending_for(int error) {
  if (error == ECONNREFUSED) {
    return Connection::Ending::refused;
  }
  return error == 0 || error == ECONNRESET || error == EPIPE ? Connection::Ending::hung_up
                                                             : Connection::Ending::silenced;
}

}  // namespace

Connection::Connection(EventLoop& loop, Descriptor socket, Handshake::Role role,
                       const Credentials& credentials)
    : loop_(loop),
      conduit_(std::move(socket)),
      watch_(std::in_place, loop, conduit_.socket().get()),
      is_unix_(SocketAddress::local_end_of(conduit_.socket()).family() == AF_UNIX),
      handshake_(role, credentials) {}

void Connection::start(Handlers handlers) {
  set_handlers(std::move(handlers));
  write(handshake_.take_output());
  watch_->when_readable([this] { read_what_came(); });
}

void Connection::set_handlers(Handlers handlers) {
  handlers_ = std::make_shared<Handlers>(std::move(handlers));
}

void Connection::send(const std::string& frame, std::shared_ptr<const Descriptor> attached) {
  write(encode(frame), is_unix_ ? std::move(attached) : nullptr);
}

void Connection::send_encoded(std::shared_ptr<const std::string> bytes) {
  outbox_.push_back({std::move(bytes)});
  write_what_fits();
}

void Connection::write(std::string bytes, std::shared_ptr<const Descriptor> attached) {
  if (!bytes.empty()) {
    outbox_.push_back({std::make_shared<std::string>(std::move(bytes)), std::move(attached)});
    write_what_fits();
  }
}

bool Connection::has_unacknowledged() const {
  return has_unsent() || write_error_ != 0 || unacknowledged_on(socket()) > 0;
}

Conduit Connection::release() {
  watch_.reset();
  outbox_.clear();
  return std::move(conduit_);
}

ssize_t Connection::write_some(const Parcel& parcel) {
  if (!parcel.attached) {
    return conduit_.send(std::as_bytes(std::span(*parcel.bytes).subspan(parcel.written)));
  }
  Datagram datagram(const_cast<char*>(parcel.bytes->data()), parcel.bytes->size());
  datagram.attach(parcel.attached->get());
  return sendmsg(socket().get(), &datagram.header, MSG_NOSIGNAL);
}

ssize_t Connection::read_some(char* bytes, std::size_t most) {
  if (!is_unix_ || !is_authenticated_) {
    return conduit_.receive(bytes, most);
  }
  Datagram datagram(bytes, most);
  datagram.make_room_for_descriptor();
  ssize_t got = 0;
  Descriptor attached = Descriptor::open([&] {
    got = recvmsg(socket().get(), &datagram.header, MSG_CMSG_CLOEXEC);
    return got > 0 ? datagram.attached() : -1;
  });
  if (attached) {
    attached_ = std::move(attached);
  }
  return got;
}

void Connection::write_what_fits() {
  while (!outbox_.empty() && conduit_ && !awaiting_room_) {
    Parcel& parcel = outbox_.front();
    const ssize_t written = write_some(parcel);
    if (written >= 0) {
      parcel.attached.reset();
      parcel.written += written;
      if (parcel.written == parcel.bytes->size()) {
        outbox_.pop_front();
      }
    } else if (errno == EAGAIN) {
      awaiting_room_ = true;
      watch_->when_writable([this] {
        awaiting_room_ = false;
        write_what_fits();
      });
    } else if (errno == ETOOMANYREFS && ++parcel.refusals < most_refusals) {
      // Later frames go first: they may be last words, and none depends on a descriptor's order.
      loop_.post_after(after_refusal, [weak = weak_from_this(), refused = std::move(parcel)] {
        if (const std::shared_ptr<Connection> self = weak.lock()) {
          self->outbox_.push_back(refused);
          self->write_what_fits();
        }
      });
      outbox_.pop_front();
    } else if (parcel.attached) {
      parcel.attached.reset();  // The peer notices and falls back.
    } else {
      // The reader ends the connection, after it has taken the peer's last words.
      write_error_ = write_error_ != 0 ? write_error_ : errno;
      outbox_.clear();
      shutdown(socket().get(), SHUT_RD);
    }
  }
}

void Connection::read_what_came() {
  const std::shared_ptr<Connection> self = shared_from_this();
  const auto is_wanted = [&] { return conduit_ && self.use_count() > 1; };
  while (is_wanted() && (is_authenticated_ ? read_frame() : advance_handshake())) {
  }
  if (is_wanted()) {
    watch_->when_readable([this] { read_what_came(); });
  }
}

bool Connection::fill_inbox(std::size_t size) {
  while (inbox_.size() < size) {
    const std::size_t had = inbox_.size();
    inbox_.resize(size);
    const ssize_t got = read_some(&inbox_[had], size - had);
    const int error = got < 0 ? errno : write_error_;
    inbox_.resize(had + std::max<ssize_t>(got, 0));
    if (got <= 0) {
      if (error != EAGAIN) {
        end(ending_for(error), error);
      }
      return false;
    }
  }
  return true;
}

bool Connection::advance_handshake() {
  if (handshake_.wanted() == 0) {
    return finish_handshake();
  }
  fill_inbox(handshake_.wanted());  // Junk shows at once, however short it is.
  if (inbox_.empty() || !conduit_) {
    return false;
  }
  handshake_.feed(std::exchange(inbox_, {}));
  write(handshake_.take_output());
  return true;
}

bool Connection::finish_handshake() {
  if (handshake_.state() != Handshake::State::accepted) {
    end(Ending::refused, EPROTO);
    return false;
  }
  if (const ssize_t result = is_unix_ ? 1 : conduit_.secure(handshake_); result <= 0) {
    if (const int error = result < 0 ? errno : 0; error != EAGAIN) {
      end(ending_for(error), error);
    }
    return false;
  }
  is_authenticated_ = true;
  const auto handlers = handlers_;
  handlers->on_authenticated();
  return true;
}

bool Connection::read_frame() {
  std::uint32_t size = 0;
  if (!fill_inbox(sizeof size)) {
    return false;
  }
  std::memcpy(&size, inbox_.data(), sizeof size);
  if (size > longest_frame_) {
    end(Ending::silenced, EMSGSIZE);
    return false;
  }
  if (!fill_inbox(sizeof size + size)) {
    return false;
  }
  const auto handlers = handlers_;
  handlers->on_frame(std::exchange(inbox_, {}).substr(sizeof size), std::move(attached_));
  return true;
}

void Connection::end(Ending ending, int error) {
  // Once connected, only ICMP can give this errno.
  if (error == ECONNREFUSED && !is_unix_ && (is_authenticated_ || was_refused_by_icmp(socket()))) {
    ending = Ending::silenced;
    error = EHOSTUNREACH;
  }
  release();
  const auto handlers = handlers_;
  handlers->on_end(ending, error);
}

}  // namespace hocket::detail
