#include "engine/yield_judge.hpp"

#include <gtest/gtest.h>

namespace hocket::test {
namespace {

using detail::Duration;
using detail::YieldJudge;
using namespace std::chrono_literals;

/// A rank that shares its core with one other, on a clock of its own.
struct YieldingRank {
  static inline Duration cpu_time{};

  /// Works, yields, and says for how long yields are then banned.
  Duration take_turn(Duration work, Duration yield) {
    cpu_time += work;
    now += work + yield;
    judge.note_yield(now - yield, now);
    const detail::TimePoint start = now;
    while (!judge.allows(now)) {
      now += 1ms;
    }
    return now - start;
  }

  Duration longest_ban_in(int turns, Duration work, Duration yield) {
    Duration longest{};
    for (int turn = 0; turn < turns; ++turn) {
      longest = std::max(longest, take_turn(work, yield));
    }
    return longest;
  }

  YieldJudge judge{2, false, [] { return cpu_time; }};
  detail::TimePoint now;
};

TEST(Yielding, IsBannedForEverLongerBesideAStrangerAndForgivenAfterwards) {
  YieldingRank rank;
  EXPECT_EQ(rank.longest_ban_in(3, 5us, 4ms), YieldJudge::shortest_ban);
  EXPECT_EQ(rank.longest_ban_in(30, 5us, 4ms), YieldJudge::longest_ban);
  EXPECT_EQ(rank.longest_ban_in(10'000, 5us, 5us), 0ms);
  EXPECT_EQ(rank.longest_ban_in(3, 5us, 4ms), YieldJudge::shortest_ban);
}

TEST(Yielding, IsNotBannedForAnotherRankThatWorksAsLong) {
  EXPECT_EQ(YieldingRank().longest_ban_in(100, 3ms, 3ms), 0ms);
}

TEST(Yielding, IsNotBannedForAStopNowAndThen) {
  YieldingRank rank;
  for (int stop = 0; stop < 10; ++stop) {
    EXPECT_EQ(rank.take_turn(5us, 1h) + rank.longest_ban_in(1000, 5us, 5us), 0ms);
  }
}

TEST(Yielding, IsBannedUnderAQuota) {
  EXPECT_FALSE(YieldJudge(1, true).allows(detail::Clock::now()));
}

}  // namespace
}  // namespace hocket::test
