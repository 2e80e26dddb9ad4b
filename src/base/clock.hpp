#pragma once

#include <chrono>

namespace hocket::detail {

using TimePoint = std::chrono::steady_clock::time_point;
using Duration = std::chrono::nanoseconds;

/// The steady clock, less the time in which this process was suspended. Nothing announces a SIGSTOP
/// or a frozen cgroup, so they show only as a gap between two readings. The system's own waits
/// count that time, so ask this clock whether a deadline has really passed.
class Clock {
 public:
  static constexpr Duration between_readings = std::chrono::milliseconds(200);

  static TimePoint now() noexcept;

  /// Its owner sees to it that the clock is read every `between_readings`. Gaps are left out only
  /// while there is one.
  class Attendance {
   public:
    Attendance();
    Attendance(const Attendance&) = delete;
    ~Attendance();
  };
};

/// Longer waits are cut to this, so that adding one to a TimePoint cannot overflow.
inline constexpr Duration longest_wait = std::chrono::hours(24 * 365 * 50);

}  // namespace hocket::detail
