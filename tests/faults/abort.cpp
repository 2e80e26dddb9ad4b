// abort(), and other things that interrupt a rank: signals, threads and fork.

#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Interruptions);

TEST_P(Interruptions, AbortFromAnotherThreadNeedsNoPeer) {
  Victim victim;
  Latch aborted(1);
  launch(four_losing({1}), [&](Communicator& world) {
    const ExpectedError by_rank_two{ErrorCode::aborted, {{2}}};
    if (world.rank() == 1) {
      victim.freeze();
    }
    victim.wait_until_frozen();
    if (world.rank() != 2) {
      aborted.wait();
      expect_error(by_rank_two, [&] { world.barrier(); });
      aborted.count_down();
      return;
    }
    Request receive = world.recv_async(numbers(1, 0), 0);
    Request send = world.send_async(numbers(4 << 20, 0), 1);
    const Stopwatch stopwatch;
    std::jthread aborter([&] {
      std::this_thread::sleep_for(100ms);
      world.abort();
      world.abort();
    });
    expect_error(by_rank_two, [&] { world.all_reduce(numbers(1 << 20, 0)); });
    expect_error(by_rank_two, [&] { receive.wait(); });
    expect_error(by_rank_two, [&] { send.wait(); });
    aborter.join();
    expect_error(by_rank_two, [&] { world.barrier(); });
    world.close();
    world.abort();
    EXPECT_TRUE(stopwatch.is_within(1s));
    aborted.count_down();
    victim.signal(SIGKILL);
  });
}

TEST_P(Interruptions, AbortStopsABusyLoopOnEveryRankAndSparesOtherGroups) {
  launch(4, [](Communicator& world) {
    for (const int count : {1, 300'000}) {
      Communicator group = world.split(0);
      const std::jthread aborter([&] {
        if (world.rank() == 3) {
          std::this_thread::sleep_for(20ms);
          group.abort();
        }
      });
      expect_error({ErrorCode::aborted, {{3}}}, [&] { reduce_for_ever(group, count); });
    }
    Checker(world).check_each_verb({.count = 3});
  });
}

TEST_P(Interruptions, AbortReachesRanksThatMakeTheGroupLater) {
  Latch aborted(1);
  launch(3, [&](Communicator& world) {
    if (world.rank() == 1) {
      world.subgroup({1, 2, 0}).abort();
      aborted.count_down();
    } else {
      aborted.wait();
      expect_error({ErrorCode::aborted, {{0}}}, [&] { world.subgroup({1, 2, 0}).barrier(); });
    }
    world.barrier();
  });
}

TEST_P(Interruptions, AbortFromACallback) {
  launch(2, [](Communicator& world) {
    if (world.rank() == 0) {
      world.recv_async(numbers(1, 0), 1).on_complete([&] { world.abort(); });
    } else {
      world.send(numbers(1, 0), 0);
    }
    expect_error({ErrorCode::aborted, {{0}}}, [&] { world.recv(numbers(1, 0), any_source, 7); });
  });
}

TEST_P(Interruptions, NothingIsWrittenOnceAFailedCallHasEnded) {
  Latch failed(4);
  launch(4, [&](Communicator& world) {
    const Tensor data = numbers(4 << 20, 0);
    const Tensor message = numbers(4 << 20, 0);
    expect_error({ErrorCode::aborted}, [&] {
      Request shift = world.batch_async(
          {Send{numbers(4 << 20, 0), (world.rank() + 1) % 4}, Recv{message, any_source}});
      Request sum = world.all_reduce_async(data);
      if (world.rank() == 0) {
        sum.wait_for(2ms);
        world.abort();
      }
      sum.wait();
      world.barrier();
    });
    data.copy_(numbers(4 << 20, 9));
    failed.arrive_and_wait();
    EXPECT_TRUE(counts_from(data, 9));
  });
}

TEST_P(Interruptions, FrequentSignalsHaveNoEffect) {
  static std::atomic<int> handled;
  spawn({.count = 4}, [](int rank) {
    struct sigaction without_restart{};
    without_restart.sa_handler = [](int) { ++handled; };
    sigaction(SIGALRM, &without_restart, nullptr);
    const itimerval often{{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &often, nullptr);
    const auto lag = [](int late, int me) {
      const Stopwatch stopwatch;
      wait_until([&] { return me != late || stopwatch.elapsed() > 50ms; });
    };

    lag(0, rank);
    Communicator world = init();
    Checker checker(world);
    for (int late = 0; late < 2; ++late) {
      lag(late, rank);
      checker.check_small_and_large();
      checker.check_each_verb({.count = 1'000, .async = true});
    }
    lag(3, rank);
    world.close();
    EXPECT_GT(handled, 0);
  });
}

TEST_P(Interruptions, NoSignalHandlerIsInstalled) {
  spawn({.count = 2}, [](int) {
    const auto handlers = [] {
      std::vector<void (*)(int)> found;
      for (int number = 1; number <= SIGSYS; ++number) {
        struct sigaction action{};
        sigaction(number, nullptr, &action);
        found.push_back(action.sa_handler);
      }
      return found;
    };
    const auto before = handlers();
    Communicator world = init();
    Checker(world).check_each_verb({.count = 3, .async = true});
    EXPECT_EQ(handlers(), before);
  });
}

TEST_P(Interruptions, ForkedChildrenLeaveTheParentUnharmed) {
  spawn({.count = 4}, [](int) {
#ifdef HOCKET_IS_SANITIZED
    // What the parent's other threads hold would count as the child's leaks. This runs after the
    // library's exit handler and before that check.
    static const pid_t parent = getpid();
    std::atexit([] { getpid() == parent ? void() : _exit(0); });
#endif
    Communicator world = init();
    const Tensor data = numbers(200'000, 0);
    Request request;
    const std::vector<std::function<void()>> children{
        [] { _exit(0); }, [] { execlp("true", "true", nullptr); },
        [&] {
          const ExpectedError refused{.code = ErrorCode::invalid_argument, .words = {"fork"}};
          expect_error(refused, [&] { world.barrier(); });
          expect_error(refused, [&] { world.send(1, 0); });
          _exit(0);
        },
        [&] {  // As a return from main would.
          request = Request();
          {
            const Communicator destroyed = std::move(world);
          }
          _exit(0);
        },
        [] { std::exit(0); }};

    for (const auto& child_does : children) {
      data.copy_(numbers(200'000, 0));
      request = world.all_reduce_async(data);
      const pid_t child = fork();
      if (child == 0) {
        alarm(30);
        child_does();
        _exit(1);
      }
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
      request.wait();
      EXPECT_TRUE(counts_from(data, 0, 4));
    }
    std::this_thread::sleep_for(400ms);  // Time for peers to take a child's end for a death.
    Checker(world).check_each_verb({.count = 3});
    world.close();
  });
}

TEST_P(Interruptions, TwoThreadsOnTwoOverlappingGroups) {
  launch(4, [](Communicator& world) {
    const auto work = [&](const std::vector<int>& members) {
      Communicator group = world.subgroup(members);
      Checker checker(group);
      for (const std::int64_t count : {1, 500, 50'001, 2}) {
        checker.check_each_verb({.count = count, .async = count == 500});
      }
    };
    std::vector<std::jthread> threads;
    if (world.rank() != 3) {
      threads.emplace_back(work, std::vector{0, 1, 2});
    }
    if (world.rank() != 0) {
      threads.emplace_back(work, std::vector{3, 2, 1});
    }
  });
}

}  // namespace
}  // namespace hocket::test
