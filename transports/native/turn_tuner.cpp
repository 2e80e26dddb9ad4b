#include "native/turn_tuner.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "algorithms/algorithms.hpp"

namespace hocket::detail {

namespace {

constexpr std::uint64_t turns_per_second = 2000;
constexpr std::uint64_t long_turn = 256 * kib;
constexpr std::uint64_t longest_turn = 2048 * kib;
constexpr std::uint64_t most_calls_between_agreements = 64;
constexpr std::uint64_t calls_on_trial = 4;
constexpr double fewest_timings = 4;
constexpr double least_share_at_full_port = 0.05;
constexpr double least_gain = 1.2;

// Or a rank could take a call that counts as a routine, and miss it.
static_assert(PlainCall::most_bytes <= network_medium.small_message);

}  // namespace

bool TurnTuner::count(const Call& call) {
  if (!takes_turns(call, topology_, medium_)) {
    return false;
  }
  const std::uint64_t earlier = calls_in_turns_++;
  const bool ends_trial =
      long_turns_ == LongTurns::on_trial && earlier < trial_began_at_ + calls_on_trial;
  return earlier > 0 && (std::has_single_bit(earlier) || ends_trial ||
                         earlier % most_calls_between_agreements == 0);
}

// The highest of each counts, since some ranks send little.
const Call& TurnTuner::propose(const Call& call, const Pacer::Findings& findings) {
  constexpr std::size_t count = sizeof agreed_ / sizeof(double);
  agreed_ = findings;
  const Parts values{{reinterpret_cast<std::byte*>(&agreed_), count}};
  agreement_ = {.signature = {count, 0, Verb::all_reduce, DType::float64, ReduceOp::max},
                .input = values,
                .output = values,
                .sequence = call.sequence,
                .digest = call.digest};
  return agreement_;
}

// Short turns can be what keeps the rate low. If no port is full, long ones get one trial.
void TurnTuner::choose_long_turns() {
  if (agreed_.timings < at_last_choice_.timings + fewest_timings) {
    return;
  }
  const double rate_before = std::exchange(at_last_choice_, agreed_).rate_of_host;
  if (agreed_.share_queued_at_port >= least_share_at_full_port) {
    long_turns_ = long_turns_ == LongTurns::untried ? LongTurns::untried : LongTurns::dropped;
  } else if (long_turns_ == LongTurns::untried) {
    long_turns_ = LongTurns::on_trial;
    trial_began_at_ = calls_in_turns_;
  } else if (long_turns_ == LongTurns::on_trial) {
    long_turns_ =
        agreed_.rate_of_host >= least_gain * rate_before ? LongTurns::kept : LongTurns::dropped;
  }
}

bool TurnTuner::settle() {
  choose_long_turns();
  const bool are_long = long_turns_ == LongTurns::on_trial || long_turns_ == LongTurns::kept;
  const std::size_t turn = std::clamp(
      std::bit_floor(static_cast<std::uint64_t>(agreed_.rate_of_host) / turns_per_second),
      are_long ? long_turn : network_medium.longest_turn, longest_turn);
  return std::exchange(medium_.longest_turn, turn) != turn;
}

}  // namespace hocket::detail
