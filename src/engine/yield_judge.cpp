#include "engine/yield_judge.hpp"

#include <ctime>
#include <utility>

namespace hocket::detail {

Duration YieldJudge::process_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

void YieldJudge::note_slow_yield(TimePoint start, TimePoint end) {
  if (loss_ == Duration::zero()) {
    losing_since_ = end;
    cpu_time_then_ = cpu_time_();
  }
  // Capped, so that one long stop of the process is not taken for a busy host.
  loss_ += std::min(end - start, tolerated_loss / 2);
  if (loss_ <= tolerated_loss) {
    return;
  }
  loss_ = {};
  // Ranks with much to do are slow to hand the core back too, but each then gets its share.
  if (4 * ranks_per_core_ * (cpu_time_() - cpu_time_then_) >= end - losing_since_) {
    next_ban_ = shortest_ban;
    return;
  }
  banned_until_ = end + std::exchange(next_ban_, std::min(4 * next_ban_, longest_ban));
}

}  // namespace hocket::detail
