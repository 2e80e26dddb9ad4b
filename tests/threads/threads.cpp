// Ranks as threads of one process, so that ThreadSanitizer sees both ends of every exchange.

#include <atomic>
#include <thread>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

class RanksAsThreads : public OnChannel {
 protected:
  static void run(int count, const RankBody& body) {
    Options options{.channel = GetParam(),
                    .timeout = 60s,
                    .init_method = "tcp://127.0.0.1:" + std::to_string(reserve_port()),
                    .world_size = count};
    setenv("HOCKET_CHANNEL", GetParam().c_str(), 1);  // Tells the checker how exact to be.
    Latch joined(count);
    std::vector<std::jthread> ranks;
    for (int rank = 0; rank < count; ++rank) {
      options.rank = rank;
      ranks.emplace_back([&, options] {
        Communicator world = init(options);
        joined.arrive_and_wait();
        body(world);
        world.close();
      });
    }
  }
};
HOCKET_ON_EACH_CHANNEL(RanksAsThreads);

TEST_P(RanksAsThreads, EveryOperation) {
  for (const int ranks : {2, 3}) {
    run(ranks, [](Communicator& world) {
      Checker checker(world);
      checker.share(4 << 20);
      for (const std::int64_t count : {0, 1, 500, 3, 150'001}) {
        checker.check_each_verb({.count = count});
        checker.check_each_verb({.count = count / 2, .shared = true, .async = world.rank() == 0});
      }
      checker.check_each_verb({.count = 50, .spacing = Spacing::stepped, .async = true});
      checker.check_each_verb({.count = 50, .form = PartForm::uneven});
    });
  }
}

TEST_P(RanksAsThreads, SlotsAreReusedAtFullSpeed) {
  run(3, [](Communicator& world) {
    for (int step = 0; step < 600; ++step) {
      const Tensor data = numbers(1 + step % 7 * 300, step);
      step % 50 < 25 ? world.all_reduce(data, ReduceOp::max) : world.broadcast(data, step / 50 % 3);
      ASSERT_TRUE(counts_from(data, step));
    }
  });
}

TEST_P(RanksAsThreads, SeveralThreadsShareOneCommunicator) {
  run(2, [](Communicator& world) {
    const int peer = 1 - world.rank();
    std::vector<std::jthread> threads;
    for (const int tag : {1, 2, 3}) {
      threads.emplace_back([&, tag] {
        for (int step = 0; step < 30; ++step) {
          const int count = step % 10 == 0 ? 50'000 : 5;
          const Tensor out = numbers(count, -1);
          Request send = world.send_async(numbers(count, 100 * tag + step), peer, tag);
          world.recv(out, tag == 3 ? any_source : peer, tag);
          EXPECT_TRUE(counts_from(out, 100 * tag + step));
          world.set_timeout(60s);
        }
      });
      threads.emplace_back([&] {
        // Calls that are all alike match in whatever order the threads enter.
        for (int step = 0; step < 30; ++step) {
          const Tensor data = numbers(64, 0);
          world.all_reduce(data);
          EXPECT_TRUE(counts_from(data, 0, 2));
        }
      });
    }
  });
}

TEST_P(RanksAsThreads, CallbacksRaceWithCompletionAndWaiters) {
  run(3, [](Communicator& world) {
    std::atomic<int> called = 0;
    for (int step = 0; step < 100; ++step) {
      const Tensor data = numbers(100, step);
      Request request = world.all_reduce_async(data);
      request.on_complete([&called, data, step] {
        EXPECT_TRUE(counts_from(data, 3 * step, 3));
        ++called;
      });
      if (step % 3 == world.rank()) {
        request.wait();
      }
    }
    wait_until([&] { return called == 100; });
  });
}

TEST_P(RanksAsThreads, GroupsComeAndGoOnTheirOwnThreads) {
  run(3, [](Communicator& world) {
    const auto work = [&](const std::vector<int>& members) {
      for (int round = 0; round < 4; ++round) {
        Communicator group = world.subgroup(members);
        Checker(group).check_each_verb({.count = round * 2'000, .async = round == 1});
      }
    };
    const std::jthread first(work, std::vector{0, 1, 2});
    const std::jthread second(work, std::vector{2, 1, 0});
    Checker(world).check_each_verb({.count = 9});
  });
}

TEST_P(RanksAsThreads, AbortMismatchAndShrink) {
  run(3, [](Communicator& world) {
    {
      const std::jthread aborter([&] {
        if (world.rank() == 1) {
          std::this_thread::sleep_for(10ms);
          world.abort();
        }
      });
      expect_error({ErrorCode::aborted, {{1}}}, [&] {
        for (Checker checker(world);;) {
          checker.check_each_verb({.count = 20'000, .async = world.rank() == 2});
        }
      });
    }
    world = world.shrink();
    expect_error({ErrorCode::mismatch},
                 [&] { world.broadcast(numbers(1, 0), (world.rank() + 1) % 3); });
    world = world.shrink();
    ASSERT_EQ(world.size(), 3);
    Checker(world).check_each_verb({.count = 9});
  });
}

}  // namespace
}  // namespace hocket::test
