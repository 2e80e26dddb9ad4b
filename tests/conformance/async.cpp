// Requests: the async twins, callbacks, dropping, and progress without a waiter.

#include <atomic>
#include <stdexcept>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Async);

constexpr int beyond_buffering = 1 << 21;  // Elements.

TEST_P(Async, ManyInFlightAmongBlockingCallsAndAwaitedBackwards) {
  for (const int ranks : {1, 2, 3, 5}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      std::vector<Trial> trials;
      std::vector<Request> requests;
      for (const std::int64_t count : {0, 2, 100'001, 900}) {
        for (const Verb verb : all_verbs) {
          // A twin on one rank meets the blocking call on another.
          const int index = static_cast<int>(trials.size());
          trials.push_back(checker.prepare({.verb = verb,
                                            .count = count,
                                            .root = index % world.size(),
                                            .async = (index + world.rank()) % 11 != 10}));
          requests.push_back(trials.back().start());
        }
      }
      for (; !trials.empty(); trials.pop_back(), requests.pop_back()) {
        requests.back().wait();
        EXPECT_TRUE(requests.back().is_completed());
        trials.back().verify();
      }
    });
  }
}

TEST_P(Async, StartingDoesNotWaitForThePeer) {
  Latch looked(1);
  launch(2, [&](Communicator& world) {
    const Tensor data = numbers(5, 0);
    if (world.rank() == 1) {
      looked.wait();
    }
    Request request = world.all_reduce_async(data);
    if (world.rank() == 0) {
      EXPECT_FALSE(request.is_completed());
      EXPECT_FALSE(request.wait_for(0s));
      EXPECT_FALSE(request.wait_for(20ms));
      looked.count_down();
    }
    EXPECT_TRUE(request.wait_for(std::chrono::nanoseconds::max()));
    EXPECT_EQ(request.wait().source, -1);
    EXPECT_TRUE(counts_from(data, 0, 2));
  });
}

TEST_P(Async, WorkProgressesWhileTheCallerIsElsewhere) {
  Latch others_finished(2);
  launch(3, [&](Communicator& world) {
    const Tensor data = numbers(beyond_buffering, 0);
    const Tensor message = numbers(beyond_buffering, world.rank());
    Request sum = world.all_reduce_async(data);
    Request transfer;
    if (world.rank() == 0) {
      transfer = world.send_async(message, 1);
      others_finished.wait();
    } else {
      if (world.rank() == 1) {
        world.recv(message, 0);
        EXPECT_TRUE(counts_from(message, 0));
      }
      sum.wait();
      others_finished.count_down();
    }
    sum.wait();
    transfer.wait();
    EXPECT_TRUE(counts_from(data, 0, 3));
  });
}

TEST_P(Async, ARequestThatIsOnlyPolledCompletes) {
  launch(3, [](Communicator& world) {
    const Tensor data = numbers(beyond_buffering, 0);
    Request request = world.all_reduce_async(data);
    while (!request.is_completed()) {
      std::this_thread::yield();
    }
    EXPECT_TRUE(counts_from(data, 0, 3));
  });
}

TEST_P(Async, CallbacksRunOnceAndSeeTheResult) {
  Latch attached(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 1) {
      attached.wait();
    }
    const Tensor data = numbers(1000, 0);
    std::atomic<int> calls = 0;
    Request request = world.all_reduce_async(data);
    request.on_complete([&] { ++calls; });
    request.on_complete([&](const Error* error) {
      EXPECT_EQ(error, nullptr);
      EXPECT_TRUE(counts_from(data, 0, 2));
      ++calls;
    });
    attached.count_down();
    wait_until([&] { return calls == 2; });

    request.wait();
    request.on_complete([&] { ++calls; });
    EXPECT_EQ(calls, 3) << "a callback on a completed request runs at once";
    world.close();
    EXPECT_EQ(calls, 3);
  });
}

TEST_P(Async, ACallbackAddedWhileAnotherRunsComesAfterIt) {
  Latch added(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 1) {
      added.wait();
      world.barrier();
      return;
    }
    Latch running(1);
    Latch may_end(1);
    std::atomic<int> stage = 0;
    Request request = world.barrier_async();
    request.on_complete([&] {
      running.count_down();
      may_end.wait();
      stage = 1;
    });
    added.count_down();
    running.wait();
    request.on_complete([&] { EXPECT_EQ(stage++, 1); });
    may_end.count_down();
    request.wait();
    EXPECT_EQ(stage, 2);
  });
}

TEST_P(Async, ACallbackMayStartTheNextOperation) {
  launch(3, [](Communicator& world) {
    const Tensor data = numbers(10, 0);
    std::atomic<bool> finished = false;
    world.all_reduce_async(data).on_complete(
        [&] { world.all_reduce_async(data).on_complete([&] { finished = true; }); });
    wait_until([&] { return finished.load(); });
    EXPECT_TRUE(counts_from(data, 0, 9));
  });
}

TEST_P(Async, AnExceptionFromACallbackIsPrintedAndDropped) {
  launch(2, [](Communicator& world) {
    CapturedStderr output;
    world.barrier_async().on_complete([] { throw std::runtime_error("out of cheese"); });
    wait_until([&] { return output.so_far().find("out of cheese") != std::string::npos; });
    output.finish();
    Checker(world).check({.count = 3});
  });
}

TEST_P(Async, ADroppedRequestKeepsItsTensorsAlive) {
  Latch dropped(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      world.all_reduce_async(numbers(beyond_buffering, 0));
      world.send_async(numbers(beyond_buffering, 5), 1);
      const Tensor would_reuse_the_memory = numbers(beyond_buffering, -1, 0);
      dropped.count_down();
      world.close();  // Finishes both.
    } else {
      dropped.wait();
      const Tensor data = numbers(beyond_buffering, 0);
      world.all_reduce(data);
      EXPECT_TRUE(counts_from(data, 0, 2));
      world.recv(data, 0);
      EXPECT_TRUE(counts_from(data, 5));
    }
  });
}

TEST_P(Async, ADroppedRequestOverBorrowedMemoryWaits) {
  launch(2, [](Communicator& world) {
    const auto lag = [&] { std::this_thread::sleep_for(world.rank() * 20ms); };
    std::vector<int> data{1, 2};
    lag();
    world.all_reduce_async(data);
    EXPECT_EQ(data, (std::vector{2, 4}));

    lag();
    world.all_reduce_async(Tensor::from_blob(data.data(), {2}, DType::int32).view({1, 2}));
    EXPECT_EQ(data, (std::vector{4, 8}));

    lag();
    Request request = world.all_reduce_async(data);
    request = Request();
    EXPECT_EQ(data, (std::vector{8, 16}));
  });
}

TEST_P(Async, ARequestOutlivesItsCommunicator) {
  launch(2, [](Communicator& world) {
    const Tensor data = numbers(100'000, 0);
    Request request = world.split(0).all_reduce_async(data);
    request.wait();
    EXPECT_TRUE(counts_from(data, 0, 2));
  });
}

TEST(EmptyRequest, HasCompleted) {
  Request request;
  bool called = false;
  request.on_complete([&] { called = true; });
  EXPECT_TRUE(called);
  EXPECT_TRUE(request.is_completed());
  EXPECT_TRUE(request.wait_for(0s));
  EXPECT_EQ(request.wait().tag, -1);
}

}  // namespace
}  // namespace hocket::test
