#include "base/clock.hpp"

#include <algorithm>
#include <atomic>

namespace hocket::detail {

namespace {

/// What a suspension counts for.
constexpr Duration longest_gap = 2 * Clock::between_readings;
/// So that readers seldom write.
constexpr Duration between_marks = Clock::between_readings / 4;

std::atomic<int> attendants{0};
std::atomic<Duration> time_left_out{Duration::zero()};
std::atomic<Duration> marked_reading{Duration::zero()};

void raise_to(std::atomic<Duration>& shared, Duration least) {
  for (Duration seen = shared; seen < least && !shared.compare_exchange_weak(seen, least);) {
  }
}

}  // namespace

// The order matters, as a suspension may come between any two lines: a stale `steady` only gives
// the marked reading, and whoever sees a new mark also sees the gap that was left out before it.
TimePoint Clock::now() noexcept {
  const Duration steady = std::chrono::steady_clock::now().time_since_epoch();
  const bool is_attended = attendants > 0;
  const Duration mark = marked_reading;
  Duration reading = std::max(steady - time_left_out.load(), mark);
  if (reading - mark > between_marks) [[unlikely]] {
    if (is_attended && reading - mark > longest_gap) {
      reading = mark + longest_gap;
      raise_to(time_left_out, steady - reading);
    }
    raise_to(marked_reading, reading);
  }
  return TimePoint(reading);
}

Clock::Attendance::Attendance() {
  now();
  ++attendants;
}

Clock::Attendance::~Attendance() { --attendants; }

}  // namespace hocket::detail
