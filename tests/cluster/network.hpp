#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/scheduler.hpp"
#include "rendezvous/addresses.hpp"

namespace hocket::test {

/// The stream sockets of all the pretended processes, as Linux's behave. Functions that can fail
/// return a negated errno.
class Network {
 public:
  struct Conditions {
    Duration latency;      ///< Of TCP, one way. Each packet takes up to twice that.
    std::size_t capacity;  ///< Of one direction of a connection.
    bool loses_packets;    ///< Which TCP sends again, 200 ms later.
  };

  /// Only what travels in the clear can be told.
  enum class Use { unknown, control, data };

  Network(Scheduler& scheduler, Conditions conditions);
  /// Null unless `fd` is one of the active network's.
  static Network* owning(int fd);
  static Network* active();

  /// Each host has loopback, and one address by which the others reach it.
  void place(int process, int host) { host_of_[process] = host; }
  [[nodiscard]] int host_of(int process) const { return host_of_.at(process); }
  static detail::meeting::Ip ip_of(int host);

  int open(int family);
  int bind(int fd, const detail::SocketAddress& address);
  int listen(int fd);
  int connect(int fd, const detail::SocketAddress& address);
  int accept(int fd);
  long send(int fd, std::string_view bytes, int attached);
  /// `attached` is null for those who take no descriptors.
  long receive(int fd, std::span<char> into, int* attached);
  void stop_reading(int fd) { sockets_.at(fd)->has_ended = true; }
  void close(int fd);

  [[nodiscard]] detail::SocketAddress local_end(int fd) const { return sockets_.at(fd)->local_end; }
  [[nodiscard]] int error(int fd) const { return sockets_.at(fd)->error; }
  [[nodiscard]] bool is_readable(int fd) const;
  [[nodiscard]] bool is_writable(int fd) const;
  [[nodiscard]] bool has_ended(int fd) const { return sockets_.at(fd)->has_ended; }
  [[nodiscard]] std::size_t unacknowledged(int fd) const { return sockets_.at(fd)->unacknowledged; }

  /// The delays of all the lost packets so far, added up.
  [[nodiscard]] Duration time_lost() const { return time_lost_; }

  /// Called on the sender's thread before each attempt to send.
  std::function<void()> before_send = [] {};

  /// As when the process ends.
  void close_all_of(int process);
  /// Resets one of the TCP connections of `process`, and returns who is at its other end. That one
  /// may get no reset, and nothing else either, as behind a firewall that has forgotten it.
  std::optional<int> reset_connection_of(int process, Use use, bool tells_other_end = true);

 private:
  struct Packet {
    std::string bytes;
    int attached = -1;
  };
  struct Socket {
    int process = 0;
    int family = 0;
    std::shared_ptr<Socket> peer;  ///< Null until it is connected.
    detail::SocketAddress local_end;
    std::deque<std::shared_ptr<Socket>> unaccepted;
    std::deque<Packet> received;
    std::size_t unread = 0;  ///< Of what it has sent.
    std::size_t unacknowledged = 0;
    TimePoint last_arrival;  ///< Of what it has sent.
    int error = 0;
    bool has_ended = false;  ///< Nothing more will be received.
    bool is_closed = false;
    bool drops_its_queue = false;
    bool is_cut_off = false;  ///< Nothing that it sends arrives.
    Use use = Use::unknown;
  };
  using Handle = std::shared_ptr<Socket>;

  int adopt(Handle socket);
  /// What tells listeners apart. One at a wildcard is listed under both its addresses.
  static std::string place_of(int host, const detail::SocketAddress& address);
  /// Runs `arrive` when a packet from `from` would, and never before an earlier one.
  void transmit(Socket& from, std::function<void()> arrive);
  static void learn_use(Socket& socket, std::string_view sent);
  static void fail(Socket& socket, int error);
  void hang_up(const Handle& socket, bool resets);

  Scheduler& scheduler_;
  Conditions conditions_;
  std::map<int, Handle> sockets_;
  std::map<std::string, Handle> listeners_;
  std::map<int, int> host_of_;
  std::uint16_t last_port_ = 40000;
  Duration time_lost_{};
  int last_fd_ = 5000;  ///< Far from the real ones, which hold shared memory.
};

}  // namespace hocket::test
