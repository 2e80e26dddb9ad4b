// Small blocking calls that are made again and again, and so go round the queue.

#include <array>
#include <numeric>
#include <span>
#include <thread>
#include <utility>

#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Repeats);

TEST_P(Repeats, GiveRightResultsBesideRanksThatAreLateOrAsync) {
  for (const int ranks : {1, 2, 3}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      for (const std::int64_t count : {0, 3, 300, 4'096}) {
        for (const Verb verb : all_verbs) {
          for (int round = 0; round < 6; ++round) {
            if (round == 3 && world.rank() == 1) {
              std::this_thread::sleep_for(2ms);
            }
            checker.check({.verb = verb,
                           .count = count,
                           .root = world.size() - 1,
                           .async = round == 4 && world.rank() == 0});
          }
        }
        checker.share(1 << 16);  // This changes the plans.
      }
    });
  }
}

TEST_P(Repeats, MayRunFarAheadOfTheirReaders) {
  launch(3, [](Communicator& world) {
    for (int step = 0; step < 300; ++step) {
      if (step % 100 == 5 && world.rank() == 2) {
        std::this_thread::sleep_for(20ms);
      }
      const Tensor data = numbers(step < 100 ? 2 : 4'000, world.rank() == 0 ? step : -1);
      world.broadcast(data, 0);
      ASSERT_TRUE(counts_from(data, step));
    }
  });
}

TEST_P(Repeats, NeverSendWhatAnEarlierCallPublished) {
  launch(4, [](Communicator& world) {
    const Tensor others = numbers(4 * 64, 1'000);
    for (int gap = 0; gap < (is_native() ? 16 : 1); ++gap) {
      Communicator group = world.subgroup({0, 1, 2, 3});
      for (int round = 0; round < 3; ++round) {
        group.all_to_all(others, numbers(4 * 64, 0));
        for (int barrier = 0; round == 2 && barrier < gap; ++barrier) {
          group.barrier();
        }
        const Tensor data = numbers(64, group.rank() == 0 ? gap : -1);
        group.broadcast(data, 0);
        EXPECT_TRUE(counts_from(data, gap));
      }
    }
  });
}

TEST_P(Repeats, AreCheckedAsTheFirstCallWas) {
  launch(2, [](Communicator& world) {
    std::array<int, 4> memory{};
    const auto pair_at = [&](int first) { return std::span(memory).subspan(first, 2); };
    for (const int out : {2, 2, 2, 1, 0, 2}) {  // Apart, overlapping and the same.
      std::iota(memory.begin(), memory.end(), 1);
      world.all_reduce(pair_at(0), pair_at(out));
      EXPECT_EQ(memory.at(out), 2);
      EXPECT_EQ(memory.at(out + 1), 4);
    }
    const Tensor fixed = Tensor::from_blob(std::as_const(memory).data(), {2}, DType::int32);
    expect_error({.code = ErrorCode::invalid_argument, .words = {"read-only"}},
                 [&] { world.all_reduce(pair_at(2), fixed); });
    for (int round = 0; round < 3; ++round) {
      world.all_reduce(pair_at(0));
    }
    expect_error({ErrorCode::invalid_argument},
                 [&] { world.all_reduce(std::span<const int>(), pair_at(0)); });
    world.all_reduce(pair_at(0), ReduceOp::max);
    expect_error({ErrorCode::mismatch}, [&] {
      world.all_reduce(pair_at(0), world.rank() == 0 ? ReduceOp::sum : ReduceOp::max);
    });
  });
}

TEST_P(Repeats, MessagesKeepTheirOrderAndTheirCredit) {
  launch(2, [](Communicator& world) {
    const int peer = 1 - world.rank();
    for (int step = 0; step < 1'000; ++step) {
      const int tag = step % 7 == 0 ? 1 : 0;
      world.send(numbers(1'000, step), peer, tag);
      world.send(numbers(1'000, -step), peer, 0);
      const Tensor first = numbers(1'000, 0);
      const Tensor second = numbers(1'000, 0);
      const Status status = world.recv(tag == 0 ? first : second, peer, 0);
      world.recv(tag == 0 ? second : first, peer, tag);
      ASSERT_EQ(status.source, peer);
      ASSERT_TRUE(counts_from(first, step));
      ASSERT_TRUE(counts_from(second, -step));
    }
  });
}

}  // namespace
}  // namespace hocket::test
