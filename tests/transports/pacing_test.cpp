// The decisions that a rank makes from measurements, on links that are only arithmetic.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "native/pacer.hpp"
#include "native/tcp/flow_trial.hpp"
#include "native/turn_tuner.hpp"

namespace hocket::test {
namespace {

using namespace std::chrono_literals;
using detail::Duration;
using detail::TimePoint;

constexpr std::size_t piece_bytes = 16 << 10;

Duration time_for(std::size_t bytes, double per_second) {
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(static_cast<double>(bytes) / per_second));
}

struct Gauges final : detail::Link {
  Duration round_trip() override { return delay; }
  std::size_t bytes_at_port() override { return queued; }

  bool send(const detail::Outgoing& /*message*/) override { return true; }
  bool has_loans() override { return false; }
  const detail::Envelope* peek() override { return nullptr; }
  bool has_whole_message() override { return false; }
  bool take(std::byte* /*destination*/, detail::Stores /*stores*/) override { return false; }
  const std::byte* view() override { return nullptr; }
  bool release() override { return false; }

  Duration delay{};
  std::size_t queued = 0;
};

/// How far a rank may lead once it has sent at this rate for two seconds.
std::size_t lead_at(double rate, Duration round_trip, double share = 1) {
  Gauges link;
  link.delay = round_trip;
  detail::Pacer pacer;
  pacer.start(share);
  std::uint64_t position = 0;
  TimePoint now;
  for (; now < TimePoint(2s); now += time_for(piece_bytes, rate)) {
    EXPECT_TRUE(pacer.allows_more(position));
    pacer.note_sent(position++, piece_bytes, link, now);
  }
  std::size_t lead = 0;
  for (const std::uint64_t reached = position; pacer.allows_more(reached); lead += piece_bytes) {
    pacer.note_sent(position++, piece_bytes, link, now);
  }
  return lead;
}

TEST(Pacer, LeadsByAShallowBufferOrElseByARoundTrip) {
  EXPECT_EQ(lead_at(12e6, 20us), 64 << 10);
  EXPECT_EQ(lead_at(3e6, 20us, 0.25), 16 << 10);
  EXPECT_NEAR(static_cast<double>(lead_at(125e6, 40ms)), 125e6 * 0.041, 1e5);
  EXPECT_NEAR(static_cast<double>(lead_at(5e9, 20us)), 5e9 * 0.00102, 1e5);
}

TEST(Pacer, WaitsForItsOwnPortAndSaysSo) {
  Gauges link;
  detail::Pacer pacer;
  pacer.note_sent(0, piece_bytes, link, {});
  link.queued = piece_bytes;
  EXPECT_FALSE(pacer.allows_more(1));
  EXPECT_TRUE(pacer.waits_for_port());
  link.queued = piece_bytes / 2;
  EXPECT_TRUE(pacer.allows_more(1));
  EXPECT_FALSE(pacer.waits_for_port());
}

/// The turn after each agreement, in KiB. A finding is a rate and the share that queued at the
/// port.
std::vector<std::size_t> turns_after(const std::vector<std::pair<double, double>>& findings) {
  const detail::Topology topology(std::array{0, 1, 2}, true);
  detail::TurnTuner tuner(topology);
  std::vector<std::size_t> turns;
  for (double timings = 0; const auto& [rate, held] : findings) {
    tuner.propose({}, {rate, held, timings += 10});
    tuner.settle();
    turns.push_back(tuner.medium().longest_turn >> 10U);
  }
  return turns;
}

TEST(TurnTuner, FollowsTheRateAndKeepsLongTurnsOnlyIfTheyPay) {
  using Turns = std::vector<std::size_t>;
  EXPECT_EQ(turns_after({{12e6, 0.5}, {125e6, 0.5}, {1.25e9, 0.5}}), (Turns{32, 32, 512}));
  EXPECT_EQ(turns_after({{50e6, 0}, {200e6, 0}, {200e6, 0}}), (Turns{256, 256, 256}));
  EXPECT_EQ(turns_after({{50e6, 0}, {50e6, 0}, {50e6, 0}}), (Turns{256, 32, 32}));
}

struct TrialOutcome {
  int proven = 1;
  int most_tried = 1;
};

/// Sends 64 MiB. `rate` is given the number of flows and the time.
TrialOutcome run_trial(const auto& rate, std::size_t backlog = 128 << 10) {
  detail::FlowTrial trial;
  TrialOutcome outcome;
  TimePoint now;
  for (std::size_t sent = 0; sent < 64 << 20; sent += piece_bytes) {
    trial.count_sent(piece_bytes);
    if (trial.is_running()) {
      trial.note({.now = now, .length = piece_bytes, .backlog = backlog});
    }
    outcome = {trial.proven(), std::max<int>(outcome.most_tried, trial.flows())};
    now += time_for(piece_bytes, rate(trial.flows(), now.time_since_epoch()));
  }
  return outcome;
}

TEST(FlowTrial, SettlesOnAsManyFlowsAsPay) {
  constexpr double line = 100e6;
  for (const auto& [cap, flows] : {std::pair(1.0, 1), {0.95, 1}, {0.5, 2}, {0.25, 4}, {0.05, 8}}) {
    const auto rate = [&, share = cap](int used, Duration) {
      return line * std::min(1.0, used * share);
    };
    EXPECT_EQ(run_trial(rate).proven, flows) << cap;
  }
}

TEST(FlowTrial, IsNotFooledByAPassingDisturbance) {
  for (Duration end = 10ms; end < 400ms; end += 10ms) {
    EXPECT_EQ(run_trial([&](int, Duration now) { return now < end ? 30e6 : 100e6; }).proven, 1);
  }
}

TEST(FlowTrial, TriesNothingOnALinkThatIsNotTheLimit) {
  EXPECT_EQ(run_trial([](int flows, Duration) { return flows * 1e6; }, 0).most_tried, 1);
}

}  // namespace
}  // namespace hocket::test
