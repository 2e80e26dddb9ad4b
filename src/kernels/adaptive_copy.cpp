#include "kernels/adaptive_copy.hpp"

#include <utility>

#include "base/clock.hpp"

namespace hocket::detail {

namespace {

// Prime, so that the trials do not always fall on the same pieces of a message.
constexpr int copies_per_retrial = 7;
constexpr int copies_per_trial = 127;
constexpr double least_gain = 1.05;

}  // namespace

double AdaptiveCopy::cost_of(const Kind& kind, std::byte* to, const std::byte* from,
                             std::size_t bytes) {
  const TimePoint start = Clock::now();
  crew_.copy(to, from, bytes, kind.stores);
  const auto per_byte = [&](auto amount) {
    return static_cast<double>(amount) / static_cast<double>(bytes);
  };
  return per_byte((Clock::now() - start).count()) * per_byte(bytes + kind.extra_bytes) *
         kind.factor;
}

// One timing may have met an interrupt, so a challenger must win twice in a row.
void AdaptiveCopy::copy_piece(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (--until_trial_ > 1) {
    crew_.copy(to, from, bytes, kinds_[0].stores);
  } else if (until_trial_ == 1) {
    cost_to_beat_ = cost_of(kinds_[0], to, from, bytes) / least_gain;
  } else {
    const bool wins = cost_of(kinds_[challenger_], to, from, bytes) < cost_to_beat_;
    if (wins && has_won_once_) {
      std::swap(kinds_[0], kinds_[challenger_]);
    }
    has_won_once_ = wins && !has_won_once_;
    if (!has_won_once_) {
      challenger_ = challenger_ + 1 < count_ ? challenger_ + 1 : 1;
    }
    until_trial_ = wins ? copies_per_retrial : copies_per_trial;
  }
}

}  // namespace hocket::detail
