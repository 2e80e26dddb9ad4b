#include "net/liveness.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <fstream>

#include "net/socket.hpp"

namespace hocket::detail {

namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int tcp_rto_max_ms = 44;  // Older headers lack it.
constexpr int most_keepalive_probes = 127;
constexpr int longest_keepalive_interval = 32767;

/// The kernel gives up after a number of retries, so they must be far enough apart to outlast the
/// host timeout.
milliseconds longest_retry_for(Duration host_timeout) {
  int retries = 15;
  std::ifstream("/proc/sys/net/ipv4/tcp_retries2") >> retries;
  const auto lasts = [&](milliseconds longest) {
    milliseconds total{};
    milliseconds pause(200);
    for (int retry = 0; retry <= retries; ++retry, pause = std::min(2 * pause, longest)) {
      total += pause;
    }
    return total;
  };
  seconds longest(1);
  while (longest < seconds(120) && lasts(longest) < host_timeout) {
    ++longest;
  }
  return longest;
}

tcp_info state_of(const Descriptor& socket) {
  tcp_info state{};
  socklen_t length = sizeof state;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &state, &length);
  return state;
}

/// gVisor leaves most of `tcp_info` at zero, which on Linux this field never is.
bool shows_its_probes(const Descriptor& socket) { return state_of(socket).tcpi_reordering != 0; }

}  // namespace

Liveness::Liveness(Duration host_timeout)
    : host_timeout_(host_timeout),
      longest_retry_ms_(static_cast<int>(longest_retry_for(host_timeout).count())) {}

void Liveness::probe(const Descriptor& socket) const {
  const auto interval = static_cast<int>(std::min<std::int64_t>(
      std::chrono::ceil<std::chrono::minutes>(host_timeout_).count(), longest_keepalive_interval));
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, most_keepalive_probes);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  if (!shows_its_probes(socket)) {
    const auto limit = std::chrono::ceil<milliseconds>(host_timeout_).count();
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
               static_cast<int>(std::min<std::int64_t>(limit, INT_MAX)));
  }
}

void Liveness::let_fill_up(const Descriptor& socket) {
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
}

void Liveness::retry_briskly(const Descriptor& socket) const {
  set_option(socket, IPPROTO_TCP, tcp_rto_max_ms, longest_retry_ms_);
}

Duration Liveness::silence_on(const Descriptor& socket) {
  const tcp_info state = state_of(socket);
  // The latest may be on its way, after a long pause that is no fault of the other end's.
  const bool is_unanswered = state.tcpi_probes > 1 || state.tcpi_retransmits > 1;
  return is_unanswered && state.tcpi_state != TCP_SYN_SENT
             ? milliseconds(std::min(state.tcpi_last_ack_recv, state.tcpi_last_data_recv))
             : Duration::zero();
}

bool Liveness::is_still_connecting(const Descriptor& socket) {
  return state_of(socket).tcpi_state == TCP_SYN_SENT;
}

bool Liveness::means_silence(int error) {
  return error == ETIMEDOUT || error == EHOSTUNREACH || error == EHOSTDOWN ||
         error == ENETUNREACH || error == ENETDOWN || error == EACCES || error == ENOPROTOOPT;
}

}  // namespace hocket::detail
