#include "native/shm/adaptive_copy.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t least_streamed_bytes = 8192;
/// Prime, so that the trials do not always fall on the same pieces of a message.
constexpr unsigned copies_per_trial = 31;
/// Streaming must be clearly quicker, since it also leaves the readers to fetch from memory.
constexpr double handicap = 1.25;

double cost_per_byte(std::byte* to, const std::byte* from, std::size_t bytes, Stores stores) {
  const TimePoint start = Clock::now();
  copy_bytes(to, from, bytes, stores);
  return static_cast<double>((Clock::now() - start).count()) / static_cast<double>(bytes);
}

}  // namespace

void AdaptiveCopy::operator()(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes < least_streamed_bytes) {
    copy_bytes(to, from, bytes);
    return;
  }
  turn_ = (turn_ + 1) % copies_per_trial;
  if (turn_ == copies_per_trial - 1) {
    cached_cost_ = cost_per_byte(to, from, bytes, Stores::cached);
  } else if (turn_ == 0) {
    const bool wins = handicap * cost_per_byte(to, from, bytes, Stores::streaming) < cached_cost_;
    votes_for_streaming_ = std::clamp(votes_for_streaming_ + (wins ? 1 : -1), -1, 2);
  } else {
    copy_bytes(to, from, bytes, votes_for_streaming_ > 0 ? Stores::streaming : Stores::cached);
  }
}

}  // namespace hocket::detail
