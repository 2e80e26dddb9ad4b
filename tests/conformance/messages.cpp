// Sends, receives and batches.

#include <limits>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Messages);

constexpr int largest_eager = (64 << 10) / 4;  // Elements.

testing::AssertionResult receives(Communicator& group, int from, int tag, int count, int first) {
  const Tensor out = numbers(count, -1, 0);
  const Status status = group.recv(out, from, tag);
  EXPECT_EQ(status.source, from);
  EXPECT_EQ(status.tag, tag);
  return counts_from(out, first);
}

TEST_P(Messages, MatchedByTagAndInOrderWithinOne) {
  launch(2, [](Communicator& world) {
    constexpr int last_tag = std::numeric_limits<int>::max();
    for (const int count : {0, 1, largest_eager, largest_eager + 1, 300'000}) {
      if (world.rank() == 0) {
        std::vector<Request> sends;
        for (const int tag : {1, 2, 1, last_tag, 2}) {
          sends.push_back(world.send_async(numbers(count, static_cast<int>(sends.size())), 1, tag));
        }
        for (Request& send : sends) {
          send.wait();
        }
      } else {
        EXPECT_TRUE(receives(world, 0, 2, count, 1));
        EXPECT_TRUE(receives(world, 0, 2, count, 4));
        EXPECT_TRUE(receives(world, 0, last_tag, count, 3));
        EXPECT_TRUE(receives(world, 0, 1, count, 0));
        EXPECT_TRUE(receives(world, 0, 1, count, 2));
      }
    }
  });
}

TEST_P(Messages, ASmallOneDoesNotOvertakeALargeOne) {
  launch(2, [](Communicator& world) {
    const int peer = 1 - world.rank();
    const std::vector outs{numbers(300'000, -1), numbers(1, -1), numbers(200'000, -1)};
    Request posted_first = world.batch_async({Recv{outs[0], peer}, Recv{outs[1], any_source}});
    world.batch({Send{numbers(300'000, 10), peer}, Send{numbers(1, 20), peer},
                 Send{numbers(200'000, 30), peer}, Recv{outs[2], peer}});
    posted_first.wait();
    for (int index = 0; index < 3; ++index) {
      EXPECT_TRUE(counts_from(outs[index], 10 * index + 10));
    }
  });
}

TEST_P(Messages, UpTo64KiBReturnsWithoutTheReceive) {
  Latch sent(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      const Tensor data = numbers(largest_eager, 7);
      world.send(data, 1);
      data.copy_(numbers(largest_eager, -1, 0));
      world.send(2.5, 1, 3);
      sent.count_down();
    } else {
      sent.wait();
      double value = 0;
      world.recv(value, 0, 3);
      EXPECT_EQ(value, 2.5);
      EXPECT_TRUE(receives(world, 0, 0, largest_eager, 7));
    }
  });
}

TEST_P(Messages, ASenderFarAheadIsHeldBackAndLosesNothing) {
  constexpr int messages = 600;  // 37 MiB.
  Shared<int> sent;
  launch(2, [&](Communicator& world) {
    const Tensor data = numbers(largest_eager, 0);
    if (world.rank() == 1) {
      // Waiting for something else makes the library read whatever arrives.
      Request other = world.recv_async(numbers(1, 0), 1, 9);
      EXPECT_FALSE(other.wait_for(300ms));
      EXPECT_LT(sent->load(), 256);
      world.send(numbers(1, 0), 1, 9);
    }
    for (int index = 0; index < messages; ++index) {
      if (world.rank() == 0) {
        world.send(numbers(largest_eager, index), 1);
        sent->fetch_add(1);
      } else {
        ASSERT_TRUE(receives(world, 0, 0, largest_eager, index));
      }
    }
  });
}

TEST_P(Messages, AReceiveFindsItsTagBehindManyOthers) {
  launch(2, [](Communicator& world) {
    constexpr int messages = 200;  // More than is buffered.
    for (int index = 0; index < messages; ++index) {
      const int last_first = messages - 1 - index;
      if (world.rank() == 0) {
        world.send_async(numbers(largest_eager, index), 1, index);
      } else {
        ASSERT_TRUE(receives(world, 0, last_first, largest_eager, last_first));
      }
    }
  });
}

TEST_P(Messages, TheOldestReceiveThatFitsTakesEach) {
  Latch posted(1);
  launch(2, [&](Communicator& world) {
    constexpr int count = 6;
    if (world.rank() == 1) {
      posted.wait();
      for (int message = 0; message < 2 * count; ++message) {
        world.send(numbers(1, message), 0);
      }
      world.send(numbers(1, 0), 0, 1);
      return;
    }
    const Tensor out = numbers(std::int64_t{2} * count, -1, 0);
    std::vector<Request> requests;
    for (int index = 0; index < 2 * count; ++index) {
      if (index == count) {  // The other half arrive before their receives.
        posted.count_down();
        EXPECT_TRUE(receives(world, 1, 1, 1, 0));
      }
      requests.push_back(
          world.recv_async(out.narrow(0, index, 1), index % 3 == 1 ? any_source : 1));
    }
    for (Request& request : requests) {
      EXPECT_EQ(request.wait().source, 1);
    }
    EXPECT_TRUE(counts_from(out, 0));
  });
}

TEST_P(Messages, AnySourceInASubgroupReportsItsOwnRanks) {
  launch(5, [](Communicator& world) {
    if (world.rank() == 2) {
      return;
    }
    Communicator group = world.subgroup({4, 1, 3, 0});
    for (const int count : {1, 100'000}) {
      const int tag = count;
      std::vector<int> received(group.size());
      for (int index = 0; index < (group.rank() == 0 ? 9 : 3); ++index) {
        if (group.rank() != 0) {
          group.send(numbers(count, 10 * group.rank() + index), 0, tag);
          continue;
        }
        const Tensor out = numbers(count, -1);
        const Status status = index % 2 == 0 ? group.recv(out, any_source, tag)
                                             : group.recv_async(out, any_source, tag).wait();
        EXPECT_EQ(status.tag, tag);
        EXPECT_TRUE(counts_from(out, 10 * status.source + received.at(status.source)++));
      }
      EXPECT_TRUE(group.rank() != 0 || received == (std::vector{0, 3, 3, 3}));
    }
  });
}

TEST_P(Messages, ToOneself) {
  for (const int ranks : {1, 2}) {
    launch(ranks, [](Communicator& world) {
      const int me = world.rank();
      world.send(numbers(5, 1), me, 1);
      world.send(numbers(largest_eager, 2), me, 2);
      Request large = world.send_async(numbers(300'000, 3), me, 3);
      EXPECT_TRUE(receives(world, me, 3, 300'000, 3));
      EXPECT_TRUE(receives(world, me, 2, largest_eager, 2));
      EXPECT_TRUE(receives(world, me, 1, 5, 1));

      const Tensor out = numbers(300'000, -1);
      Request posted = world.recv_async(out, any_source);
      world.send(numbers(300'000, 4), me);
      EXPECT_EQ(posted.wait().source, me);
      EXPECT_TRUE(counts_from(out, 4));
    });
  }
}

TEST_P(Messages, BothRanksStartA64MiBSendBeforeReceiving) {
  launch(2, [](Communicator& world) {
    constexpr int count = 16 << 20;
    const int peer = 1 - world.rank();
    Request send = world.send_async(numbers(count, world.rank()), peer);
    EXPECT_TRUE(receives(world, peer, 0, count, peer));
    send.wait();
  });
}

TEST_P(Messages, ABatchBetweenAllPairs) {
  launch(5, [](Communicator& world) {
    world.batch({});
    for (const int count : {3, 100'000}) {
      const Tensor in = numbers(count, world.rank());
      std::vector<Tensor> outs(world.size());
      std::vector<std::variant<Send, Recv>> transfers;
      for (int peer = 0; peer < world.size(); ++peer) {
        outs[peer] = numbers(count, -1);
        transfers.emplace_back(Send{in, peer});
        transfers.emplace_back(Recv{outs[peer], peer});
      }
      world.batch(transfers);
      for (int peer = 0; peer < world.size(); ++peer) {
        EXPECT_TRUE(counts_from(outs[peer], peer));
      }
    }
  });
}

TEST_P(Messages, AndCollectivesDoNotWaitForEachOther) {
  launch(2, [](Communicator& world) {
    constexpr int count = 1 << 20;
    const Tensor data = numbers(count, 0);
    if (world.rank() == 0) {
      Request send = world.send_async(numbers(count, 1), 1);
      world.all_reduce(data);
      Request sum = world.all_reduce_async(data);
      world.send(numbers(count, 2), 1);
      sum.wait();
    } else {
      world.all_reduce(data);
      EXPECT_TRUE(receives(world, 0, 0, count, 1));
      EXPECT_TRUE(receives(world, 0, 0, count, 2));
      world.all_reduce(data);
    }
    EXPECT_TRUE(counts_from(data, 0, 4));
  });
}

}  // namespace
}  // namespace hocket::test
