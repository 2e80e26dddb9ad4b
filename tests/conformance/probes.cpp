// Messages whose size, sender or time is not known ahead.

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Probes);
HOCKET_CHANNEL_SUITE(Waiting);

TEST_P(Probes, FindTheMessageThatAReceiveThenTakes) {
  launch(3, [](Communicator& world) {
    EXPECT_FALSE(world.try_probe(any_source, any_tag));
    world.barrier();
    for (const std::size_t size : {0, 3, 16'000, 300'000}) {
      if (world.rank() > 0) {
        world.send(std::vector(size + world.rank(), 0.5F), 0, 10 + world.rank());
      }
      for (int turn = 0; world.rank() == 0 && turn < 2; ++turn) {
        while (turn == 1 && !world.try_probe(any_source, any_tag)) {
        }
        const Status found = world.probe(any_source, any_tag);
        const auto [source, tag] = found;
        EXPECT_EQ(tag, 10 + source);
        EXPECT_EQ(found.size, size + source);
        EXPECT_EQ(found.bytes, 4 * found.size);
        EXPECT_EQ(found.dtype, DType::float32);
        EXPECT_FALSE(world.try_probe(source, 5));
        std::vector<float> values(found.size);
        EXPECT_EQ(world.recv(values, source, tag).size, found.size);
        EXPECT_EQ(values.back(), 0.5F);
      }
      world.barrier();
    }
  });
}

TEST_P(Probes, CountStructsAndSeeThisRanksOwn) {
  launch(1, [](Communicator& world) {
    std::vector<std::array<int, 3>> rows(5);
    world.send(rows, 0);
    EXPECT_EQ(world.probe(0).size, 5);
    EXPECT_EQ(world.recv(resized(rows), 0).bytes, 60);
    expect_error({ErrorCode::invalid_argument, {}, {"probe", "`from` is 1"}},
                 [&] { world.probe(1); });
  });
}

TEST_P(Probes, ThatWaitForEachOtherAreNamed) {
  launch(2, [](Communicator& world) {
    world.set_timeout(300ms);
    expect_error({ErrorCode::timeout, {}, {"probe(from"}},
                 [&] { world.probe(1 - world.rank(), 4); });
  });
}

TEST_P(Probes, InALoopHearOfAFailure) {
  launch(2, [](Communicator& world) {
    if (world.rank() == 1) {
      return world.abort();
    }
    expect_error({ErrorCode::aborted, {{1}}}, [&] {
      while (!world.try_probe(1)) {
      }
    });
  });
}

TEST_P(Probes, ThatClaimGiveEachMessageToOneThread) {
  constexpr int per_thread = 40;
  launch(2, [](Communicator& world) {
    if (world.rank() == 1) {
      for (int number = 1; number <= 3 * per_thread; ++number) {
        world.send(std::vector(number * 200, number), 0);
      }
      return;
    }
    std::atomic<int> total = 0;
    const auto receive = [&] {
      for (int turn = 0; turn < per_thread; ++turn) {
        const std::optional<Claimed> at_once = world.try_claim(any_source);
        const Claimed message = at_once ? *at_once : world.claim(any_source);
        std::vector<int> values(message.status.size);
        world.recv(values, message);
        EXPECT_EQ(values.back() * 200, values.size());
        total += values.back();
      }
    };
    {
      const std::array threads{std::jthread(receive), std::jthread(receive), std::jthread(receive)};
    }
    EXPECT_EQ(total, 3 * per_thread * (3 * per_thread + 1) / 2);
  });
}

TEST_P(Probes, AReceiveOfAtMostLeavesTheRestAlone) {
  launch(2, [](Communicator& world) {
    for (const std::size_t size : {0, 2, 2, 1'000, 50'000}) {
      if (world.rank() == 1) {
        for (int copy = 0; copy < 3; ++copy) {
          world.send(std::vector(size, 7), 0);
        }
        continue;
      }
      std::vector<int> expected(size, 7);
      expected.resize(size + 3, -1);
      std::vector<int> room(size + 3, -1);
      EXPECT_EQ(world.recv(at_most(room), 1).size, size);
      EXPECT_TRUE(room == expected);

      room.assign(size + 3, -1);
      const Status status = world.recv(any_bytes(std::as_writable_bytes(std::span(room))), 1);
      EXPECT_EQ(status.dtype, DType::int32);
      EXPECT_EQ(status.bytes, size * 4);
      EXPECT_TRUE(room == expected);

      std::vector<int> pairs(2 * (size + 3), -1);
      const Tensor column =
          Tensor::from_blob(pairs.data(), {size + 3, 2}, DType::int32).narrow(1, 0, 1);
      world.recv(at_most(column), 1);
      EXPECT_EQ(std::ranges::count(pairs, 7), size);
      EXPECT_EQ(std::ranges::count(pairs, -1), size + 6);
    }
  });
}

TEST_P(Probes, AReceiveOfAtMostTakesNothingLonger) {
  launch(2, [](Communicator& world) {
    std::array<int, 3> values{1, 2, 3};
    expect_error({ErrorCode::mismatch, {}, {"at most 8 bytes", "int32 x 3"}}, [&] {
      if (world.rank() == 1) {
        world.send(std::array{4, 5, 6}, 0);
      } else {
        world.recv(at_most(std::span(values).first(2)), 1);
      }
      world.barrier();
    });
    EXPECT_EQ(values, (std::array{1, 2, 3}));
  });
}

TEST_P(Waiting, ADeliveryEndsOnlyWithItsReceive) {
  launch(2, [](Communicator& world) {
    for (const int to : {1 - world.rank(), world.rank()}) {
      for (const std::size_t size : {0, 1}) {
        const std::vector sent(size, 5);
        Request delivery = world.deliver_async(sent, to);
        world.probe(to);
        EXPECT_FALSE(delivery.wait_for(20ms));
        EXPECT_FALSE(delivery.cancel());
        world.barrier();
        std::vector<int> got(size);
        world.recv(got, to);
        delivery.wait();
        EXPECT_EQ(got, sent);
      }
    }
  });
}

TEST_P(Waiting, ACancelledReceiveLeavesItsMessageForTheNext) {
  launch(2, [](Communicator& world) {
    const int peer = 1 - world.rank();
    std::array<int, 2> values{-1, -1};
    std::array requests{world.recv_async(values[0], any_source), world.recv_async(values[1], peer)};
    EXPECT_TRUE(requests[0].cancel());
    expect_error({ErrorCode::aborted, {}, {"cancelled"}}, [&] { requests[0].wait(); });
    world.barrier();
    world.send(world.rank(), peer);
    EXPECT_EQ(wait_any(requests), 1);
    EXPECT_FALSE(requests[1].cancel());
    wait_all(requests);
    EXPECT_EQ(values, (std::array{-1, peer}));
  });
}

TEST_P(Waiting, ForAnyGivesEachOnceAsItEndsInWhicheverGroup) {
  launch(2, [](Communicator& world) {
    Communicator other = world.split(0);
    const std::array order{3, 0, 2, 1};
    std::array<int, 4> values{};
    std::vector<Request> requests;
    for (int tag = 0; world.rank() == 0 && tag < 4; ++tag) {
      requests.push_back((tag % 2 == 0 ? world : other).recv_async(values[tag], 1, tag));
    }
    for (const int tag : order) {
      if (world.rank() == 1) {
        (tag % 2 == 0 ? world : other).send(tag + 10, 0, tag);
      } else {
        EXPECT_EQ(wait_any(requests), tag);
        EXPECT_EQ(values[tag], tag + 10);
      }
      world.barrier();
    }
    expect_error({ErrorCode::invalid_argument, {}, {"left to wait for"}},
                 [&] { wait_any(requests); });
  });
}

TEST_P(Waiting, ForAnyGivesEachToOneOfSeveralThreads) {
  launch(1, [](Communicator& /*world*/) {
    std::vector<Request> requests(3000);
    std::vector<std::atomic<int>> times(requests.size());
    const auto take_a_third = [&] {
      for (int turn = 0; turn < 1000; ++turn) {
        ++times[wait_any(requests)];
      }
    };
    {
      const std::array threads{std::jthread(take_a_third), std::jthread(take_a_third),
                               std::jthread(take_a_third)};
    }
    EXPECT_TRUE(std::ranges::all_of(times, [](int count) { return count == 1; }));
  });
}

TEST_P(Waiting, ForAnyOrAllThrowsAFailure) {
  launch(2, [](Communicator& world) {
    if (world.rank() == 1) {
      world.recv(std::span<int>(), 0);
      return world.abort();
    }
    std::array<int, 2> values{};
    std::array requests{world.recv_async(values[0], 1), world.recv_async(values[1], 1)};
    world.send(std::span<int>(), 1);
    expect_error({ErrorCode::aborted, {{1}}}, [&] { wait_any(requests); });
    expect_error({ErrorCode::aborted, {{1}}}, [&] { wait_all(requests); });
  });
}

TEST_P(Waiting, ARequestsOwnTimeoutOutlastsTheGroups) {
  launch(2, [](Communicator& world) {
    int value = 0;
    if (world.rank() == 1) {
      world.recv(value, 0);
      std::this_thread::sleep_for(1500ms);
      return world.send(5, 0);
    }
    Request late = world.recv_async(value, 1);
    late.set_timeout(std::chrono::nanoseconds::max());
    world.send(0, 1);
    world.set_timeout(500ms);
    late.wait();
    world.set_timeout(20s);
    EXPECT_EQ(value, 5);
  });
}

}  // namespace
}  // namespace hocket::test
