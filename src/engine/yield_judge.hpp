#pragma once

#include <algorithm>

#include "base/clock.hpp"

namespace hocket::detail {

/// A yield is the cheapest way to let another rank run, but it hands a busy stranger a whole time
/// slice, whereas a sleeper is woken ahead of it. So while yields keep starving this process, they
/// are banned, each time for longer.
class YieldJudge {
 public:
  using CpuClock = Duration (*)();

  static constexpr Duration slow = std::chrono::milliseconds(1);
  static constexpr Duration saving_over_sleep = std::chrono::microseconds(20);
  static constexpr Duration tolerated_loss = std::chrono::milliseconds(8);
  static constexpr Duration shortest_ban = std::chrono::milliseconds(16);
  static constexpr Duration longest_ban = std::chrono::seconds(1);

  /// Under a CPU quota they are banned for good, as an idle core's are charged to the job.
  YieldJudge(int ranks_per_core, bool is_throttled, CpuClock cpu_time = process_cpu_time)
      : ranks_per_core_(ranks_per_core),
        cpu_time_(cpu_time),
        banned_until_(is_throttled ? TimePoint::max() : TimePoint::min()) {}

  [[nodiscard]] bool allows(TimePoint now) const { return now >= banned_until_; }

  void note_yield(TimePoint start, TimePoint end) {
    if (end - start > slow) [[unlikely]] {
      note_slow_yield(start, end);
      return;
    }
    loss_ = std::max(loss_ - saving_over_sleep, Duration::zero());
    next_ban_ = std::max(next_ban_ - (10 * saving_over_sleep), shortest_ban);
  }

 private:
  static Duration process_cpu_time();
  void note_slow_yield(TimePoint start, TimePoint end);

  int ranks_per_core_;
  CpuClock cpu_time_;
  TimePoint banned_until_;
  Duration next_ban_ = shortest_ban;
  Duration loss_{};  ///< Of slow yields, less what the quick ones have saved.
  TimePoint losing_since_;
  Duration cpu_time_then_{};
};

}  // namespace hocket::detail
