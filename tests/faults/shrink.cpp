// Carrying on without the ranks that were lost.

#include <algorithm>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Shrink);

/// The first ranks of the processes in `group`, in its order.
std::vector<int> members_of(Communicator& group, int first_rank) {
  std::vector<int> members(group.size());
  group.all_gather(first_rank, members);
  EXPECT_EQ(members.at(group.rank()), first_rank);
  return members;
}

void expect_survivors(Communicator& group, int first_rank, const std::vector<int>& survivors) {
  EXPECT_EQ(members_of(group, first_rank), survivors);
  Checker checker(group);
  checker.check_each_verb({.count = 3});
  checker.check({.count = 200'000});
}

TEST_P(Shrink, AgainAndAgainStartingWithRankZero) {
  Victim victim;
  launch(four_losing({0, 2, 1}), [&](Communicator& world) {
    const int me = world.rank();
    std::vector alive{0, 1, 2, 3};
    for (const int doomed : {0, 2, 1}) {
      const auto place = static_cast<int>(std::ranges::find(alive, doomed) - alive.begin());
      expect_error({ErrorCode::peer_failed, {{place}}}, [&] {
        EXPECT_EQ(members_of(world, me), alive);
        if (me == doomed) {
          victim.die_in(10ms);
        }
        reduce_for_ever(world, 50'000);
      });
      world = world.shrink();
      std::erase(alive, doomed);
      ASSERT_EQ(world.size(), std::ssize(alive));
    }
    expect_survivors(world, me, {3});
  });
}

TEST_P(Shrink, WhenARankDiesInsteadOfJoiningIn) {
  for (const int second : {0, 2}) {
    Victim victim;
    Latch shrinking(3);
    launch(four_losing({3, second}), [&](Communicator& world) {
      const int me = world.rank();
      if (me == 3) {
        victim.die();
      }
      expect_error({ErrorCode::peer_failed, {{3}}}, [&] { world.barrier(); });
      shrinking.arrive_and_wait();
      if (me == second) {
        std::this_thread::sleep_for(100ms);
        victim.die();
      }
      Communicator rest = world.shrink();
      EXPECT_TRUE(victim.is_within(2s));
      expect_survivors(rest, me, second == 0 ? std::vector{1, 2} : std::vector{0, 1});
    });
  }
}

// The second victim may die too late to be left out, but then it is too late for every survivor.
TEST_P(Shrink, WhenARankDiesInTheMiddleOfIt) {
  int round = 0;
  for (const auto delay : {0us, 0us, 100us, 200us, 400us, 600us, 1000us, 2000us}) {
    const int second = round++ % 2;
    Victim victim;
    Latch shrinking(4);
    Latch shrunk(3);
    Shared<int> first_size;
    launch({.count = 5, .signals = {{4, SIGKILL}, {second, SIGKILL}}}, [&](Communicator& world) {
      const int me = world.rank();
      if (me == 4) {
        victim.die();
      }
      expect_error({ErrorCode::peer_failed, {{4}}}, [&] { world.barrier(); });
      shrinking.arrive_and_wait();
      if (me == second) {
        std::this_thread::sleep_for(20ms);
        victim.die_in(delay);
      }
      world = world.shrink();
      if (me == second) {
        wait_until([] { return false; });
      }
      const int others_size = first_size->exchange(world.size());
      EXPECT_TRUE(others_size == 0 || others_size == world.size());
      shrunk.arrive_and_wait();  // No survivor's shrink() may need a further call of another.
      if (world.size() == 4) {
        expect_error({ErrorCode::peer_failed, {{second}}}, [&] { world.barrier(); });
        world = world.shrink();
      }
      expect_survivors(world, me, {1 - second, 2, 3});
    });
  }
}

TEST_P(Shrink, DropsAStoppedRankWhichCannotComeBack) {
  Victim victim;
  Latch shrunk(3);
  Latch refused(1);
  launch(4, [&](Communicator& world) {
    const int me = world.rank();
    world.set_timeout(4s);
    if (me == 0) {
      victim.freeze();
      expect_error({ErrorCode::timeout}, [&] { two_barriers(world); });
      EXPECT_THROW((void)world.shrink(), Error);
      refused.count_down();
      return;
    }
    victim.wait_until_frozen();
    expect_error({ErrorCode::timeout, {{0}}}, [&] { world.barrier(); });
    Communicator rest = world.shrink();
    rest.set_timeout(60s);
    shrunk.arrive_and_wait();
    if (me == 1) {
      victim.signal(SIGCONT);
    }
    refused.wait();
    expect_survivors(rest, me, {1, 2, 3});
  });
}

TEST_P(Shrink, OnlyTheMajoritySurvivesAPartition) {
  const Hosts hosts(2);
  if (!hosts) {
    return skip_without("network namespaces");
  }
  Latch cut(1);
  Latch decided(5);
  launch_on(hosts, {0, 1, 1, 0, 1}, [&](Communicator& world) {
    const int me = world.rank();
    if (me == 0) {
      hosts.unplug(1);
      cut.count_down();
    }
    cut.wait();
    world.set_timeout(4s);
    expect_error({ErrorCode::timeout}, [&] { world.barrier(); });
    if (me == 0 || me == 3) {
      expect_error({.code = ErrorCode::timeout, .words = {"majority"}},
                   [&] { (void)world.shrink(); });
    } else {
      Communicator rest = world.shrink();
      rest.set_timeout(60s);
      expect_survivors(rest, me, {1, 2, 4});
    }
    decided.arrive_and_wait();
  });
}

TEST_P(Shrink, KeepsEveryoneAfterAMismatchAndNoOldMessage) {
  Latch sent(4);
  launch(4, [&](Communicator& world) {
    const int me = world.rank();
    world.send(numbers(8, -1), (me + 1) % 4);
    world.send_async(numbers(1 << 20, -1), (me + 1) % 4);
    sent.arrive_and_wait();
    expect_error({ErrorCode::mismatch}, [&] { world.all_reduce(numbers(me == 1 ? 9 : 8, 0)); });
    Communicator fresh = world.shrink();

    const Tensor out = numbers(8, 0);
    fresh.batch({Send{numbers(8, 100), (me + 1) % 4}, Recv{out, any_source}});
    EXPECT_TRUE(counts_from(out, 100));
    expect_survivors(fresh, me, {0, 1, 2, 3});
    EXPECT_THROW(world.barrier(), Error);
  });
}

TEST_P(Shrink, WaitsForASlowSurvivorButNotForOneThatClosed) {
  Victim victim;
  launch(four_losing({1}), [&](Communicator& world) {
    const int me = world.rank();
    if (me == 1) {
      victim.die();
    }
    if (me == 2) {
      std::this_thread::sleep_for(3s);
    }
    expect_error({ErrorCode::peer_failed, {{1}}}, [&] { world.barrier(); });
    if (me != 0) {
      Communicator rest = world.shrink();
      EXPECT_TRUE(victim.is_within(5s));
      expect_survivors(rest, me, {2, 3});
    }
  });
}

TEST_P(Shrink, AHealthySubgroup) {
  launch(4, [](Communicator& world) {
    Communicator reversed = world.subgroup({3, 2, 1, 0});
    Communicator same = reversed.shrink();
    expect_survivors(same, world.rank(), {3, 2, 1, 0});
    world.barrier();
  });
}

}  // namespace
}  // namespace hocket::test
