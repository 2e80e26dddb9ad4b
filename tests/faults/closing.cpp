// close(), the destructor and exit all end, and say what would otherwise be lost.

#include <unistd.h>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Closing);

TEST_P(Closing, DoesNotWaitForIdleOrStoppedPeers) {
  Victim victim;
  Latch closed(1);
  Latch ready(3);
  launch({.count = 3, .signals = {{1, SIGKILL}}}, [&](Communicator& world) {
    world.barrier();
    ready.arrive_and_wait();
    if (world.rank() == 1) {
      victim.freeze();
    } else if (world.rank() == 0) {
      victim.wait_until_frozen();
      const Stopwatch stopwatch;
      world.close();
      EXPECT_TRUE(stopwatch.is_within(2s));
      closed.count_down();
    } else {
      closed.wait();
      world.close();
      victim.signal(SIGKILL);
    }
  });
}

TEST_P(Closing, DeliversSendsThatNobodyWaitedFor) {
  Latch closing(1);
  launch(2, [&](Communicator& world) {
    constexpr int count = 16 << 20;
    if (world.rank() == 0) {
      world.send_async(numbers(count, 3), 1);
      closing.count_down();
      world.close();
      _exit(0);
    }
    const Tensor out = numbers(count, 0);
    closing.wait();
    std::this_thread::sleep_for(300ms);
    world.recv(out, 0);
    EXPECT_TRUE(counts_from(out, 3));
  });
}

TEST_P(Closing, WarnsOfMessagesThatWereNeverReceived) {
  launch(2, [&](Communicator& world) {
    int value = 0;
    if (world.rank() == 0) {
      world.send(std::vector<float>(5), 1, 7);
      world.send(value, 1, 8);
    } else {
      world.recv(value, 0, 8);
      world.send(value, 1, 9);
    }
    CapturedStderr captured;
    world.close();
    const std::string warning = captured.finish();
    if (world.rank() == 0) {
      EXPECT_EQ(warning, "");
      return;
    }
    for (const char* part : {"rank 1 closed group \"world\" with 2 messages that it never received",
                             "send(float32 x 5, to 1, tag 7)", "send(int32 x 1, to 1, tag 9)"}) {
      EXPECT_NE(warning.find(part), std::string::npos) << warning;
    }
  });
}

TEST_P(Closing, GivesUpOnPendingWorkAtTheTimeout) {
  Latch closed(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 1) {
      closed.wait();
      expect_error({ErrorCode::timeout, {{1}}}, [&] { world.barrier(); });
      return;
    }
    world.set_timeout(1s);
    world.send_async(numbers(4 << 20, 0), 1);
    const Stopwatch stopwatch;
    expect_error({ErrorCode::timeout, {{1}}}, [&] { world.close(); });
    EXPECT_TRUE(stopwatch.is_within(3s));
    closed.count_down();
  });
}

TEST_P(Closing, CancelsAReceiveThatNothingMatches) {
  Latch closed(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      Request receive = world.recv_async(numbers(1, 0), any_source);
      const Stopwatch stopwatch;
      world.close();
      EXPECT_TRUE(stopwatch.is_within(3s));
      EXPECT_TRUE(receive.is_completed());
      expect_error({ErrorCode::aborted}, [&] { receive.wait(); });
      closed.count_down();
    }
    closed.wait();
  });
}

TEST_P(Closing, ThrowsAnErrorNobodyCollectedOnceAndTheDestructorPrintsIt) {
  launch({.count = 2, .statuses = {{1, 1}}}, [](Communicator& world) {
    Communicator group = world.split(0);
    group.all_reduce_async(numbers(3 + group.rank(), 0));
    if (group.rank() == 0) {
      expect_error({ErrorCode::mismatch, {{0, 1}}}, [&] { group.close(); });
      group.close();
    } else {
      CapturedStderr output;
      group = world.subgroup({1});
      const std::string text = output.finish();
      EXPECT_NE(text.find("disagree"), std::string::npos) << text;
    }
  });
}

TEST_P(Closing, FromACallbackWhileAnotherThreadCloses) {
  Latch registered(1);
  launch({.count = 2, .limit = 30s}, [&](Communicator& world) {
    if (world.rank() == 1) {
      registered.wait();
      world.send(numbers(1, 0), 0);
      return;
    }
    std::atomic<int> stage = 0;
    world.recv_async(numbers(1, 0), 1).on_complete([&] {
      ++stage;
      std::this_thread::sleep_for(200ms);
      world.close();
      ++stage;
    });
    registered.count_down();
    wait_until([&] { return stage > 0; });
    world.close();
    wait_until([&] { return stage == 2; });
  });
}

TEST_P(Closing, APoisonedCommunicatorGoesAtOnceAndInSilence) {
  launch(2, [](Communicator& world) {
    std::optional<Communicator> group = world.split(0);
    expect_error({ErrorCode::mismatch}, [&] { group->all_reduce(numbers(3 + world.rank(), 0)); });
    CapturedStderr output;
    const Stopwatch stopwatch;
    group.reset();
    EXPECT_EQ(output.finish(), "");
    EXPECT_TRUE(stopwatch.is_within(0s));
  });
}

TEST_P(Closing, AnExceptionThatUnwindsOneRankReleasesTheOthers) {
  spawn({.count = 4}, [](int rank) {
    const Stopwatch stopwatch;
    try {
      Communicator world = init();
      if (rank == 2) {
        throw std::logic_error("a bug in the user's code");
      }
      expect_error({ErrorCode::peer_failed, {{2}}}, [&] { world.barrier(); });
    } catch (const std::logic_error&) {
      EXPECT_EQ(rank, 2);
    }
    EXPECT_TRUE(stopwatch.is_within(3s));
  });
}

TEST_P(Closing, ExitWithoutDestructorsAfterTheLastCallHarmsNobody) {
  for (const bool run_handlers : {true, false}) {
    launch(4, [&](Communicator& world) {
      Checker(world).check({.count = 300'000});
      run_handlers ? std::exit(0) : _exit(0);
    });
  }
}

TEST_P(Closing, ExitWithWorkPendingIsPromptAndNamed) {
  Stopwatch stopwatch;
  launch(4, [&](Communicator& world) {
    if (world.rank() == 1) {
      world.recv_async(numbers(1, 0), 0);
      world.barrier_async();
      stopwatch.restart();
      std::exit(0);
    }
    expect_error({ErrorCode::peer_failed, {{1}}}, [&] { world.recv(numbers(1, 0), 1); });
  });
  EXPECT_TRUE(stopwatch.is_within(3s));
}

TEST_P(Closing, GroupsStayOpenForAnExitHandlerThatCameFirst) {
  spawn({.count = 2}, [](int) {
    static Communicator* world = nullptr;
    std::atexit([] {
      int total = 1;
      world->all_reduce(total);
      if (total != 2) {
        _exit(1);
      }
    });
    world = new Communicator(init());
    std::exit(0);
  });
}

TEST_P(Closing, AMismatchFirstFoundAtExitFailsTheProcess) {
  launch({.count = 2, .statuses = {{0, 1}, {1, 1}}}, [](Communicator& world) {
    world.all_reduce_async(numbers(1 + world.rank(), 0));
    std::exit(0);
  });
}

TEST_P(Closing, AStaticCommunicatorClosesAtExit) {
  spawn({.count = 3}, [](int rank) {
    static std::optional<Communicator> world;
    world = init();
    if (rank == 0) {
      world->send_async(numbers(1 << 20, 4), 1);
    } else if (rank == 1) {
      std::this_thread::sleep_for(300ms);
      const Tensor out = numbers(1 << 20, 0);
      world->recv(out, 0);
      EXPECT_TRUE(counts_from(out, 4));
    }
  });
}

}  // namespace
}  // namespace hocket::test
