#include "cluster/network.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "mesh/messages.hpp"

namespace hocket::test {

namespace {

using namespace std::chrono_literals;
using detail::SocketAddress;
using detail::meeting::Ip;

/// TCP's first window. What is written beyond it waits in the sender's kernel.
constexpr std::size_t sent_at_once = 14'600;

Network* active_network = nullptr;

}  // namespace

Network::Network(Scheduler& scheduler, Conditions conditions)
    : scheduler_(scheduler), conditions_(conditions) {
  active_network = this;
}

Network* Network::active() { return active_network; }

Network* Network::owning(int fd) {
  return active_network != nullptr && active_network->sockets_.contains(fd) ? active_network
                                                                            : nullptr;
}

int Network::adopt(Handle socket) {
  sockets_[++last_fd_] = std::move(socket);
  return last_fd_;
}

int Network::open(int family) {
  return adopt(std::make_shared<Socket>(Socket{scheduler_.process(), family}));
}

void Network::transmit(Socket& from, std::function<void()> arrive) {
  if (from.is_cut_off) {
    return;
  }
  if (from.family == AF_UNIX) {
    arrive();
    return;
  }
  Dice& dice = scheduler_.dice();
  const Duration lost = conditions_.loses_packets && dice.one_in(200) ? 200ms : 0ms;
  time_lost_ += lost;
  const Duration delay = conditions_.latency + dice.up_to(conditions_.latency) + lost;
  from.last_arrival = std::max(from.last_arrival, scheduler_.now() + delay);
  scheduler_.at(from.last_arrival, std::move(arrive));
}

void Network::learn_use(Socket& socket, std::string_view sent) {
  constexpr std::size_t frame_header = sizeof(std::uint32_t);
  if (socket.use != Use::unknown || socket.family == AF_UNIX || sent.size() < frame_header) {
    return;
  }
  const std::optional<detail::Letter> letter = detail::decode_letter(sent.substr(frame_header));
  if (const auto* hello = letter ? std::get_if<detail::Hello>(&letter->message) : nullptr) {
    socket.use = socket.peer->use = hello->stream ? Use::data : Use::control;
  }
}

void Network::fail(Socket& socket, int error) {
  socket.error = socket.error != 0 ? socket.error : error;
  socket.has_ended = true;
}

Ip Network::ip_of(int host) { return *Ip::parse("10.0.0." + std::to_string(host + 1)); }

std::string Network::place_of(int host, const SocketAddress& address) {
  const bool stays_on_host = address.family() == AF_UNIX || Ip::of(address).is_loopback();
  return (stays_on_host ? std::to_string(host) + "/" : "") + address.to_string();
}

int Network::bind(int fd, const SocketAddress& address) {
  Socket& socket = *sockets_.at(fd);
  socket.local_end = address;
  if (socket.family == AF_UNIX) {
    return 0;
  }
  const Ip ip = Ip::of(address);
  socket.local_end = ip.at(address.port() != 0 ? address.port() : ++last_port_);
  return ip == Ip() || ip.is_loopback() || ip == ip_of(host_of(socket.process)) ? 0
                                                                                : -EADDRNOTAVAIL;
}

int Network::listen(int fd) {
  const Handle socket = sockets_.at(fd);
  const int host = host_of(socket->process);
  std::vector addresses{socket->local_end};
  if (const std::uint16_t port = socket->local_end.port();
      port != 0 && Ip::of(socket->local_end) == Ip()) {
    addresses = {ip_of(host).at(port), detail::meeting::loopback_ips().front().at(port)};
  }
  for (const SocketAddress& address : addresses) {
    Handle& listener = listeners_[place_of(host, address)];
    if (listener && !listener->is_closed) {
      return -EADDRINUSE;
    }
    listener = socket;
  }
  return 0;
}

int Network::connect(int fd, const SocketAddress& address) {
  const Handle client = sockets_.at(fd);
  const int host = host_of(client->process);
  client->local_end =
      client->family == AF_UNIX
          ? address
          : (Ip::of(address).is_loopback() ? Ip::of(address) : ip_of(host)).at(++last_port_);
  transmit(*client, [=, this] {
    const Handle& listener = listeners_[place_of(host, address)];
    if (!listener || listener->is_closed) {
      transmit(*client, [=] { fail(*client, ECONNREFUSED); });
      return;
    }
    const auto server =
        std::make_shared<Socket>(Socket{listener->process, client->family, client, address});
    listener->unaccepted.push_back(server);
    transmit(*server, [=, this] {
      client->peer = server;
      if (client->is_closed) {
        hang_up(client, true);
      }
    });
  });
  return client->family == AF_UNIX ? -client->error : -EINPROGRESS;
}

int Network::accept(int fd) {
  std::deque<Handle>& waiting = sockets_.at(fd)->unaccepted;
  if (waiting.empty()) {
    return -EAGAIN;
  }
  const int accepted = adopt(waiting.front());
  waiting.pop_front();
  return accepted;
}

long Network::send(int fd, std::string_view bytes, int attached) {
  before_send();
  const Handle from = sockets_.at(fd);
  if (from->error != 0 || (from->family == AF_UNIX && from->peer->is_closed)) {
    return from->error != 0 ? -from->error : -EPIPE;
  }
  if (!is_writable(fd)) {
    return -EAGAIN;
  }
  learn_use(*from, bytes);
  const std::size_t length = std::min(bytes.size(), conditions_.capacity - from->unread);
  from->unread += length;
  from->unacknowledged += length;
  transmit(*from, [=, this, is_queued = from->unacknowledged > sent_at_once,
                   packet = Packet{std::string(bytes.substr(0, length)),
                                   attached >= 0 ? dup(attached) : -1}] {
    Socket& to = *from->peer;
    if (is_queued && from->drops_its_queue) {
      fail(to, ECONNRESET);
    } else if (to.is_closed) {
      transmit(to, [=] { fail(*from, EPIPE); });
    } else if (to.error == 0 && length > 0) {
      to.received.push_back(packet);
      transmit(to, [=] { from->unacknowledged -= length; });
    }
  });
  return static_cast<long>(length);
}

long Network::receive(int fd, std::span<char> into, int* attached) {
  Socket& socket = *sockets_.at(fd);
  if (socket.received.empty()) {
    return socket.has_ended ? -socket.error : -EAGAIN;
  }
  Packet& packet = socket.received.front();
  const std::size_t length = packet.bytes.copy(into.data(), into.size());
  if (attached != nullptr) {
    *attached = std::exchange(packet.attached, -1);
  }
  if (packet.bytes.erase(0, length).empty()) {
    socket.received.pop_front();
  }
  socket.peer->unread -= length;
  return static_cast<long>(length);
}

bool Network::is_readable(int fd) const {
  const Socket& socket = *sockets_.at(fd);
  return socket.has_ended || !socket.received.empty() || !socket.unaccepted.empty();
}

bool Network::is_writable(int fd) const {
  const Socket& socket = *sockets_.at(fd);
  return socket.error != 0 || (socket.peer && socket.unread < conditions_.capacity);
}

void Network::hang_up(const Handle& socket, bool resets) {
  socket->is_closed = true;
  socket->drops_its_queue = resets;
  if (socket->peer) {
    transmit(*socket, [=] { fail(*socket->peer, resets ? ECONNRESET : 0); });
  }
  for (const Handle& unaccepted : std::exchange(socket->unaccepted, {})) {
    hang_up(unaccepted, true);
  }
}

void Network::close(int fd) {
  const Handle socket = sockets_.extract(fd).mapped();
  hang_up(socket, !socket->received.empty());
}

void Network::close_all_of(int process) {
  for (const auto& [fd, socket] : sockets_) {
    if (socket->process == process && !socket->is_closed) {
      hang_up(socket, !socket->received.empty());
    }
  }
}

std::optional<int> Network::reset_connection_of(int process, Use use, bool tells_other_end) {
  std::vector<Handle> candidates;
  for (const auto& [fd, socket] : sockets_) {
    if (socket->process == process && socket->use == use && !socket->has_ended &&
        !socket->peer->has_ended) {
      candidates.push_back(socket);
    }
  }
  if (candidates.empty()) {
    return std::nullopt;
  }
  Socket& socket = *candidates[scheduler_.dice().below(std::ssize(candidates))];
  fail(socket, ECONNRESET);
  socket.is_cut_off = true;
  if (tells_other_end) {
    fail(*socket.peer, ECONNRESET);
  }
  return socket.peer->process;
}

}  // namespace hocket::test
