#include "native/tcp/flow_trial.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace hocket::detail {

namespace {

constexpr Duration shortest_timing = std::chrono::milliseconds(40);
constexpr int round_trips_per_timing = 4;
constexpr int round_trips_to_settle = 12;
constexpr std::int64_t fewest_timed_bytes = 256 << 10;
constexpr double least_gain = 1.15;
/// More than the end of a message, which can wait long for its acknowledgement.
constexpr std::size_t sure_backlog = 32 << 10;
constexpr std::size_t least_queue = 8 << 10;
/// If so many more messages find no backlog than do, something else sets the pace.
constexpr int most_idleness = 12;
constexpr std::uint64_t rest_factor = 4;

}  // namespace

void FlowTrial::begin(Phase phase) {
  phase_ = phase;
  busy_ = timed_ = {};
  delivered_ = idleness_ = queueing_ = 0;
}

void FlowTrial::rest() {
  begin(Phase::before);
  resumes_at_ = sent_ * rest_factor;
  last_.reset();
}

void FlowTrial::note(const Reading& reading) {
  const std::optional<Reading> last = std::exchange(last_, reading);
  const bool has_backlog = reading.backlog > std::min(reading.length / 2, sure_backlog);
  if (!last || (last->call != reading.call && !has_backlog)) {  // The pause was the user's.
    return;
  }
  if (phase_ == Phase::before) {
    idleness_ = std::max(idleness_ + (has_backlog ? -1 : 1), 0);
    if (idleness_ > most_idleness) {
      return rest();
    }
  }

  // The start goes untimed, for the last phase to drain and a new flow to get up to speed.
  const Duration settling = std::max(shortest_timing, round_trips_to_settle * reading.round_trip);
  const Duration timing = std::max(shortest_timing, round_trips_per_timing * reading.round_trip);
  if (std::exchange(busy_, busy_ + (reading.now - last->now)) >= settling) {
    timed_ += reading.now - last->now;
    queueing_ += reading.at_port > least_queue ? 1 : -1;
    delivered_ += static_cast<std::int64_t>(last->length) - reading.backlog_growth;
  }
  if (timed_ >= timing && delivered_ >= fewest_timed_bytes) {
    judge(static_cast<double>(delivered_) / std::chrono::duration<double>(timed_).count());
  }
}

void FlowTrial::judge(double rate) {
  const bool has_queued = queueing_ > 0;
  if (phase_ == Phase::before) {
    queues_on_one_ = proven_ == 1 ? has_queued : queues_on_one_;
    best_ = {rate, has_queued};
    try_more();
  } else if (phase_ == Phase::doubled && rate >= least_gain * best_.rate) {
    best_ = {rate, has_queued};
    begin(Phase::after);
  } else if (phase_ == Phase::after && best_.rate >= least_gain * rate) {
    proven_ *= 2;
    try_more();
  } else {
    rest();
  }
}

// A queue that came with more flows shows that the port is full, and still more would overrun it.
// One that a single flow has too may be the cap's own.
void FlowTrial::try_more() {
  const bool is_port_full = best_.has_queued && !queues_on_one_;
  is_port_full || proven_ == Stream::most_flows ? rest() : begin(Phase::doubled);
}

void FlowTrial::adopt(std::uint8_t flows) {
  if (std::bit_floor(flows) > proven_) {
    proven_ = std::bit_floor(flows);
    begin(Phase::before);
  }
}

}  // namespace hocket::detail
