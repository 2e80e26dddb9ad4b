// Ranks that are slow, stopped, absent or cut off.

#include <ctime>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Stalls);

constexpr auto patience = 3s;

/// Expects `call` to time out, neither early nor long after.
void expect_timeout(Communicator& group, const std::vector<int>& ranks,
                    const std::vector<std::string>& words, const std::function<void()>& call,
                    const Stopwatch& since_launch) {
  group.set_timeout(patience);
  const Stopwatch since_call;
  expect_error({ErrorCode::timeout, ranks, words}, call);
  EXPECT_TRUE(since_call.is_within(patience + 2s));
  EXPECT_GE(since_launch.elapsed().count(), std::chrono::milliseconds(patience).count());
}

TEST_P(Stalls, ASleeperIsNamedAsLateWithItsLastCall) {
  const Stopwatch stopwatch;
  Latch ready(4);
  Latch reported(3);
  launch(4, [&](Communicator& world) {
    world.all_reduce(numbers(77, 0));
    ready.arrive_and_wait();
    if (world.rank() == 2) {
      reported.wait();
      expect_error({ErrorCode::timeout, {{2}}}, [&] { two_barriers(world); });
      return;
    }
    expect_timeout(
        world, {2}, {"is late", "all_reduce(int32 x 77"}, [&] { world.barrier(); }, stopwatch);
    reported.count_down();
  });
}

TEST_P(Stalls, AStoppedRankIsToldApartFromALateOne) {
  Victim victim;
  Latch reported(2);
  launch(four_losing({0}), [&](Communicator& world) {
    if (world.rank() == 0) {
      victim.freeze();
    }
    victim.wait_until_frozen();
    if (world.rank() == 3) {
      reported.wait();
      expect_error({ErrorCode::timeout}, [&] { world.barrier(); });
      victim.signal(SIGKILL);
      return;
    }
    expect_timeout(
        world, {0, 3}, {"is not responding", "is late"},
        [&] { world.all_reduce(numbers(100'000, 0)); }, victim);
    reported.count_down();
  });
}

TEST_P(Stalls, AReceiveNamesOnlyItsSender) {
  const Stopwatch stopwatch;
  Latch reported(1);
  launch(4, [&](Communicator& world) {
    if (world.rank() == 1) {
      expect_timeout(
          world, {3}, {"is late", "recv"}, [&] { world.recv(numbers(1, 0), 3); }, stopwatch);
      reported.count_down();
    } else {
      reported.wait();
      expect_error({ErrorCode::timeout, {{3}}}, [&] { world.barrier(); });
    }
  });
}

TEST_P(Stalls, AsyncWorkTimesOutWithNobodyWaiting) {
  Latch reported(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      world.set_timeout(1s);
      world.barrier_async().on_complete([&] { reported.count_down(); });
    }
    reported.wait();
    expect_error({ErrorCode::timeout, {{1}}}, [&] { two_barriers(world); });
  });
}

TEST_P(Stalls, ARankThatNeverStartsIsNamedAsSuch) {
  for (const int absent : {2, 0}) {
    Latch starting(4);
    spawn({.count = 4, .environment = {{"HOCKET_TIMEOUT", "4"}}}, [&](int rank) {
      starting.arrive_and_wait();
      if (rank != absent) {
        const Stopwatch stopwatch;
        expect_error({ErrorCode::timeout, {{absent}}, {"never started"}}, [] { (void)init(); });
        EXPECT_TRUE(stopwatch.is_within(4s + 2s));
      }
    });
  }
}

TEST_P(Stalls, ACutLinkIsSilence) {
  const Hosts hosts(2);
  if (!hosts) {
    return skip_without("network namespaces");
  }
  const Stopwatch stopwatch;
  Latch ready(4);
  Latch cut(1);
  Latch reported(4);
  launch_on(hosts, {0, 0, 0, 1}, [&](Communicator& world) {
    world.barrier();
    ready.arrive_and_wait();
    if (world.rank() == 0) {
      hosts.unplug(1);
      cut.count_down();
    }
    cut.wait();
    expect_timeout(
        world, world.rank() == 3 ? std::vector{0, 1, 2} : std::vector{3}, {"not responding"},
        [&] { world.all_reduce(numbers(1'000, 0)); }, stopwatch);
    reported.arrive_and_wait();
  });
}

TEST_P(Stalls, AStopThatEndsInTimeDoesNoHarm) {
  Victim victim;
  launch(4, [&](Communicator& world) {
    const Tensor data = numbers(300'000, 0);
    Request request = world.all_reduce_async(data);
    if (world.rank() == 1) {
      victim.freeze();
    } else if (world.rank() == 2) {
      victim.wait_until_frozen();
      std::this_thread::sleep_for(1500ms);
      victim.signal(SIGCONT);
    }
    request.wait();
    EXPECT_TRUE(counts_from(data, 0, 4));
    Checker(world).check_each_verb({.count = 3});
  });
}

TEST_P(Stalls, IdleTimeBetweenCallsDoesNotCount) {
  Latch rested(2);
  launch(2, [&](Communicator& world) {
    world.barrier();
    world.set_timeout(patience);
    std::this_thread::sleep_for(patience + 1s);
    rested.arrive_and_wait();
    std::this_thread::sleep_for(world.rank() * 100ms);
    Checker(world).check({.count = 3});
  });
}

TEST_P(Stalls, WaitingCostsUnderTwoPercentOfACore) {
  for (const int ranks : {2, 4}) {  // With and without a core each, on a small machine.
    launch(ranks, [](Communicator& world) {
      const Tensor data = numbers(4, 0);
      world.all_reduce(data);
      const std::clock_t before = std::clock();
      if (world.rank() == 1) {
        std::this_thread::sleep_for(3s);
      }
      world.rank() == 2 ? void(world.all_reduce_async(data).wait()) : world.all_reduce(data);
      EXPECT_LT(std::clock() - before, 3 * CLOCKS_PER_SEC / 50);
    });
  }
}

TEST_P(Stalls, AfterThirtySecondsOneWarningSaysWhoIsAwaited) {
  Shared<int> warnings;
  launch(4, [&](Communicator& world) {
    CapturedStderr output;
    const Stopwatch stopwatch;
    Request request;
    if (world.rank() != 3) {
      request = world.barrier_async();
      EXPECT_FALSE(request.wait_for(20s));
      EXPECT_TRUE(output.so_far().empty() || stopwatch.elapsed() > 29s);
      while (!request.wait_for(100ms)) {
        warnings->fetch_add(output.so_far().empty() ? 0 : 1);
      }
    } else {
      wait_until([&] { return warnings->load() > 0 || stopwatch.elapsed() > 45s; });
      EXPECT_TRUE(stopwatch.is_within(32s));
      std::this_thread::sleep_for(1500ms);  // Time for a second warning, if there were one.
      world.barrier();
    }
    const std::string text = output.finish();
    if (!text.empty()) {
      EXPECT_EQ(text.rfind("hocket: "), 0U) << text;
      EXPECT_NE(text.find("rank 3"), std::string::npos) << text;
    }
  });
  EXPECT_GT(warnings->load(), 0);
}

}  // namespace
}  // namespace hocket::test
