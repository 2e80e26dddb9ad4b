// Ranks that die, or leave while they are needed.

#include <sys/wait.h>
#include <unistd.h>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

class Deaths : public OnChannel {
 protected:
  static void kill_in_a_loop(int doomed, std::int64_t count) {
    Victim victim;
    launch(four_losing({doomed}), [&](Communicator& world) {
      world.barrier();
      if (world.rank() == doomed) {
        victim.die_in(20ms);
      }
      const ExpectedError named{
          ErrorCode::peer_failed, {{doomed}}, {"rank " + std::to_string(doomed)}};
      expect_error(named, [&] { reduce_for_ever(world, count); });
      EXPECT_TRUE(victim.is_within(1s));
      expect_error(named, [&] { world.barrier(); });
      expect_error(named, [&] { world.send(1, world.rank()); });
    });
  }

  /// Rank 3 never starts, so that the others are still in `init()` when one of them dies.
  static void kill_in_init(int doomed) {
    Victim victim;
    Latch starting(4);
    spawn(four_losing({doomed}), [&](int rank) {
      starting.arrive_and_wait();
      if (rank == doomed) {
        victim.die_in(4s);
      }
      if (rank != 3) {
        expect_error({ErrorCode::peer_failed, {{doomed}}}, [] { (void)init(); });
        EXPECT_TRUE(victim.is_within(1s));
      }
    });
  }
};
HOCKET_ON_EACH_CHANNEL(Deaths);

TEST_P(Deaths, InALoopOfSmallCalls) { kill_in_a_loop(2, 2); }
TEST_P(Deaths, InALoopOfLargeCalls) { kill_in_a_loop(3, 500'000); }
TEST_P(Deaths, OfRankZero) { kill_in_a_loop(0, 1'000); }
TEST_P(Deaths, InInit) { kill_in_init(2); }
TEST_P(Deaths, OfRankZeroInInit) { kill_in_init(0); }

TEST_P(Deaths, StraightAfterInitReachRanksThatWaitForAnySource) {
  for (const int doomed : {0, 3}) {
    Victim victim;
    spawn(four_losing({doomed}), [&](int rank) {
      expect_error({ErrorCode::peer_failed, {{doomed}}}, [&] {
        Communicator world = init();
        if (rank == doomed) {
          victim.die();
        }
        world.recv(numbers(1, 0), any_source);
      });
      EXPECT_TRUE(victim.is_within(1s));
    });
  }
}

TEST_P(Deaths, ReachRanksThatNeverSpokeToTheVictim) {
  for (const int doomed : {0, 5}) {
    Victim victim;
    Latch reported(7);
    launch({.count = 8, .signals = {{doomed, SIGKILL}}}, [&](Communicator& world) {
      if (world.rank() == doomed) {
        victim.die();
      }
      // A chain in which only the last rank waits for the victim.
      expect_error({ErrorCode::peer_failed, {{doomed}}},
                   [&] { world.recv(numbers(1, 0), (world.rank() + 1) % 8); });
      EXPECT_TRUE(victim.is_within(1s));
      reported.arrive_and_wait();
    });
  }
}

TEST_P(Deaths, InARecvWhileOthersSendToItOrWaitForAnySource) {
  Victim victim;
  launch(four_losing({1}), [&](Communicator& world) {
    expect_error({ErrorCode::peer_failed, {{1}}}, [&] {
      if (world.rank() == 1) {
        victim.die_in(50ms);
      }
      if (world.rank() == 0) {
        world.send(numbers(4 << 20, 0), 1, 5);
      }
      world.recv(numbers(1, 0), any_source);
    });
    EXPECT_TRUE(victim.is_within(1s));
  });
}

TEST_P(Deaths, AreNoticedWhileTheOnlyRankInTouchIsStopped) {
  Victim victim;
  Victim frozen;
  Latch reported(2);
  launch(four_losing({0, 3}), [&](Communicator& world) {
    if (world.rank() == 0) {
      frozen.freeze();
    }
    frozen.wait_until_frozen();
    if (world.rank() == 3) {
      victim.die();
    }
    expect_error({ErrorCode::peer_failed, {{3}}}, [&] { world.recv(numbers(1, 0), 3); });
    EXPECT_TRUE(victim.is_within(1s));
    reported.arrive_and_wait();
    if (world.rank() == 1) {
      frozen.signal(SIGKILL);
    }
  });
}

TEST_P(Deaths, ARankThatExitsAfterItsErrorIsNotBlamed) {
  Victim victim;
  Latch leaving(2);
  launch(four_losing({3}), [&](Communicator& world) {
    if (world.rank() == 3) {
      victim.die();
    }
    if (world.rank() == 2) {
      leaving.wait();
      std::this_thread::sleep_for(100ms);
    }
    expect_error({ErrorCode::peer_failed, {{3}}}, [&] { world.barrier(); });
    leaving.count_down();
    _exit(0);
  });
}

TEST_P(Deaths, AMismatchStaysTheCauseWhenItsFinderExits) {
  Latch leaving(2);
  launch(4, [&](Communicator& world) {
    if (world.rank() >= 2) {
      leaving.wait();
    }
    expect_error({ErrorCode::mismatch, {{0, 1}}},
                 [&] { world.all_reduce(numbers(world.rank() == 1 ? 5 : 4, 0)); });
    leaving.count_down();
    _exit(0);
  });
}

TEST_P(Deaths, ARankThatExitsFromItsCallbackIsNotBlamed) {
  Latch leaving(1);
  launch(3, [&](Communicator& world) {
    if (world.rank() == 0) {
      world.set_timeout(200ms);
      world.recv_async(numbers(1, 0), 2).on_complete([&] {
        leaving.count_down();
        _exit(0);
      });
      wait_until([] { return false; });
    }
    leaving.wait();
    expect_error({ErrorCode::timeout, {{2}}}, [&] { world.barrier(); });
  });
}

TEST_P(Deaths, FailOnlyTheGroupsOfTheVictimAndInTheirNumbering) {
  Victim victim;
  Latch made(4);
  launch(four_losing({3}), [&](Communicator& world) {
    Communicator pair = world.split(world.rank() / 2, -world.rank());
    made.arrive_and_wait();
    if (world.rank() == 3) {
      victim.die();
    }
    expect_error({ErrorCode::peer_failed, {{3}}}, [&] { world.barrier(); });
    if (world.rank() == 2) {
      expect_error({ErrorCode::peer_failed, {{0}}}, [&] { pair.barrier(); });
    } else {
      Checker(pair).check_small_and_large();
    }
  });
}

TEST_P(Deaths, AreNotHiddenByAForkedChild) {
  Victim victim;
  Latch reported(3);
  launch(four_losing({1}), [&](Communicator& world) {
    if (world.rank() == 1) {
      world.barrier();
      if (fork() == 0) {
        alarm(60);
        reported.wait();
        _exit(0);
      }
      victim.die();
    }
    expect_error({ErrorCode::peer_failed, {{1}}}, [&] { two_barriers(world); });
    EXPECT_TRUE(victim.is_within(1s));
    reported.count_down();
  });
}

TEST_P(Deaths, RankZeroLeavesCleanlyAndASubgroupGoesOn) {
  Latch closed(1);
  launch(4, [&](Communicator& world) {
    if (world.rank() == 0) {
      world.close();
      closed.count_down();
      return;
    }
    Communicator early = world.subgroup({1, 2, 3});
    closed.wait();
    std::this_thread::sleep_for(500ms);  // Longer than a departure takes to be acted on.
    Checker(early).check_small_and_large();
    Communicator late = world.subgroup({3, 2, 1});
    Checker(late).check_small_and_large();
  });
}

TEST_P(Deaths, WhatARankFinishedBeforeClosingStillCompletes) {
  Latch finished(1);
  launch(4, [&](Communicator& world) {
    const bool leaver = world.rank() == 1;
    const Tensor data = numbers(100, leaver ? 5 : -1);
    if (leaver) {
      for (const int peer : {0, 2, 3}) {
        world.send(data, peer);
      }
      finished.count_down();
      world.broadcast(data, 1);
      return;
    }
    finished.wait();
    std::this_thread::sleep_for(500ms);
    world.broadcast(data, 1);
    EXPECT_TRUE(counts_from(data, 5));
    std::this_thread::sleep_for(500ms);
    const Tensor message = numbers(100, -1);
    world.recv(message, 1);
    EXPECT_TRUE(counts_from(message, 5));
  });
}

TEST_P(Deaths, MessagesThatLeaversNeverReadDoNotBlockOthers) {
  Latch sent(1);
  Latch closed(4);
  launch(6, [&](Communicator& world) {
    const Tensor large = numbers(1 << 20, world.rank());
    if (world.rank() == 0) {
      for (int leaver = 2; leaver < 6; ++leaver) {
        world.recv(numbers(1, 0), leaver);
        for (int message = 0; message < 4; ++message) {
          world.send(numbers(16 << 10, 0), leaver);
        }
      }
      sent.count_down();
      closed.wait();
      world.set_timeout(10s);
      world.send(large, 1);
    } else if (world.rank() == 1) {
      world.recv(large, 0);
      EXPECT_TRUE(counts_from(large, 0));
    } else {
      world.send(numbers(1, 0), 0);
      sent.wait();
      std::this_thread::sleep_for(500ms);  // For the last of them to leave the sender.
      world.close();
      closed.count_down();
    }
  });
}

TEST_P(Deaths, CallsThatNeedARankThatClosedFail) {
  launch(4, [](Communicator& world) {
    const std::vector<RankBody> calls{
        [](Communicator& group) { group.all_reduce(numbers(3, 0)); },
        [](Communicator& group) { group.recv(numbers(3, 0), 1); },
        [](Communicator& group) { group.send(numbers(4 << 20, 0), 1); }};
    for (const RankBody& call : calls) {
      Communicator group = world.split(0);
      const Stopwatch stopwatch;
      if (group.rank() != 1) {
        expect_error({ErrorCode::peer_failed, {{1}}}, [&] { call(group); });
        EXPECT_TRUE(stopwatch.is_within(1s));
      }
    }
  });
}

TEST_P(Deaths, AnySourceFailsOnceNobodyIsLeft) {
  launch(3, [](Communicator& world) {
    if (world.rank() == 0) {
      expect_error({ErrorCode::peer_failed}, [&] { world.recv(numbers(1, 0), any_source); });
    }
  });
}

}  // namespace
}  // namespace hocket::test
