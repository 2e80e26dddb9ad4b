#pragma once

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace hocket::detail {

/// Tells whether the kernel at the other end of a TCP connection still answers, whatever its
/// process is doing.
///
/// TCP_USER_TIMEOUT cannot: it also ends a connection whose peer answers but has stopped reading,
/// as a rank in a debugger does. So the kernel only probes, and we read how that goes. It is
/// the fallback under gVisor, which does not tell, for connections that carry too little to fill
/// up.
class Liveness {
 public:
  explicit Liveness(Duration host_timeout);

  [[nodiscard]] Duration host_timeout() const { return host_timeout_; }

  /// Has the kernel probe the other end whenever the connection is idle.
  void probe(const Descriptor& socket) const;
  /// For a probed connection that will carry data, and so cannot have that fallback.
  static void let_fill_up(const Descriptor& socket);
  /// Keeps retransmissions from growing so rare that an outage is felt long after its end. Kernels
  /// before 6.15 ignore it.
  void retry_briskly(const Descriptor& socket) const;

  /// How long the other end has left the kernel's probes or data unanswered.
  static Duration silence_on(const Descriptor& socket);
  static bool is_still_connecting(const Descriptor& socket);
  /// Whether this errno says that a host cannot be reached, and nothing about its processes.
  static bool means_silence(int error);

 private:
  Duration host_timeout_;
  int longest_retry_ms_;
};

}  // namespace hocket::detail
