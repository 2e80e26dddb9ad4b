#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "native/link.hpp"

namespace hocket::detail {

/// Holds back the sends that take turns, without a message of credit, in two ways.
///
/// They may not lead this rank's receives by much. All ranks then stay near one turn, and little is
/// on its way to any port. And they may not pile up at this host's own port, as they would when a
/// rank that fell behind catches up.
///
/// Each bound is a shallow buffer's worth, or else follows from the rate at which this rank has
/// been sending. So on a long or fast link it grows until the link is full.
class Pacer {
 public:
  struct Findings {
    /// In bytes a second, if the host's other ranks are sending like this one.
    double rate_of_host = 0;
    double share_queued_at_port = 0;  ///< Of the recent sends.
    double timings = 0;               ///< How many have gone into the rate.
  };

  /// `share` is this rank's of its host's port.
  void start(double share) {
    share_ = share;
    if (last_sent_at_) [[unlikely]] {
      forget_call();
    }
  }

  /// Positions count a plan's sends over all its rounds. `reached` is that of the first which comes
  /// after the receive that is due, so a send that other ranks need first waits only for the port.
  bool allows_more(std::uint64_t reached);
  void note_sent(std::uint64_t position, std::size_t bytes, Link& link,
                 TimePoint now = Clock::now());
  [[nodiscard]] const Findings& findings() const { return findings_; }
  /// Nothing signals the end of such a wait.
  [[nodiscard]] bool waits_for_port() const { return waits_for_port_; }

 private:
  struct Sent {
    std::uint64_t position;
    std::size_t bytes;
  };

  void forget_call();
  [[nodiscard]] bool is_within(std::size_t bytes, double least, Duration time) const;

  double share_ = 1;
  std::deque<Sent> ahead_;
  std::size_t lead_ = 0;
  std::vector<Link*> at_port_;
  std::size_t most_at_port_ = 0;
  bool waits_for_port_ = false;
  bool has_seen_queue_ = false;  ///< Since the last send.

  // These outlast the call.
  Findings findings_;
  Duration round_trip_{};
  std::optional<TimePoint> last_sent_at_;
  Duration timed_{};
  std::size_t timed_bytes_ = 0;
};

}  // namespace hocket::detail
