// Every operation, at the sizes and rank counts where algorithms change.

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Collectives);

/// Float32 counts just below, at and above each power of two from 32 bytes to `most_bytes`.
std::vector<std::int64_t> counts_up_to(std::int64_t most_bytes) {
  std::vector<std::int64_t> counts;
  for (std::int64_t count = 8; count * 4 <= most_bytes; count *= 2) {
    counts.insert(counts.end(), {count - 1, count, count + 1});
  }
  return counts;
}

void check_every_size(Communicator& world) {
  Checker checker(world);
  for (const std::int64_t count : counts_up_to(2 << 20)) {
    // Calls with a part per rank stop a little above 2 MiB in all.
    if (count * 4 * world.size() < 5 << 20) {
      checker.check_each_verb({.count = count});
    } else {
      for (const Verb verb : {Verb::all_reduce, Verb::reduce, Verb::broadcast}) {
        checker.check(
            {.verb = verb, .count = count, .root = static_cast<int>(count % world.size())});
      }
    }
  }
}

TEST_P(Collectives, EverySizeOnOneRank) { launch(1, check_every_size); }
TEST_P(Collectives, EverySizeOnTwoRanks) { launch(2, check_every_size); }
TEST_P(Collectives, EverySizeOnThreeRanks) { launch(3, check_every_size); }
TEST_P(Collectives, EverySizeOnFiveRanks) { launch(5, check_every_size); }
TEST_P(Collectives, EverySizeOnEightRanks) { launch(8, check_every_size); }

TEST_P(Collectives, ManyRanksNeedSeveralLevels) {
  launch(19, [](Communicator& world) {
    for (const int size : {9, 12, 16, 17, 19}) {
      Communicator group = world.split(world.rank() < size ? 0 : 1);
      Checker checker(group);
      for (const std::int64_t count : {0, 1, 7, 300, 5'001}) {
        checker.check_each_verb({.count = count});
      }
      checker.check_each_verb({.count = 70, .dtype = DType::bfloat16, .op = ReduceOp::avg});
      checker.check_each_verb({.count = 70, .form = PartForm::uneven});
      checker.check({.count = 200'003});
      checker.check({.count = 100'003, .dtype = DType::float16, .op = ReduceOp::avg});
      checker.check({.verb = Verb::broadcast, .count = 200'003, .root = group.size() - 1});
      group.barrier();
    }
  });
}

TEST_P(Collectives, FewerElementsThanRanksToEachRoot) {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      for (int root = 0; root < world.size(); ++root) {
        for (const int count : {0, 1, world.size() - 1, 0, world.size() + 1}) {
          for (const Verb verb : all_verbs) {
            checker.check({.verb = verb, .count = count, .root = root});
          }
        }
      }
    });
  }
}

TEST_P(Collectives, LargeRootedCallsFromEachRoot) {
  launch(5, [](Communicator& world) {
    Checker checker(world);
    for (int root = 0; root < world.size(); ++root) {
      for (const Verb verb : {Verb::reduce, Verb::broadcast, Verb::gather, Verb::scatter}) {
        checker.check({.verb = verb, .count = 150'001, .root = root});
      }
    }
  });
}

TEST_P(Collectives, ListsEvenAndUneven) {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      for (const std::int64_t count : {0, 1, 5, 700, 200'003 / world.size()}) {
        checker.check_each_verb({.count = count, .form = PartForm::uneven});
        checker.check_each_verb({.count = count, .form = PartForm::list});
        // A list of equal parts on some ranks is the same call as one buffer on the others.
        checker.check_each_verb(
            {.count = count, .form = world.rank() % 2 == 0 ? PartForm::list : PartForm::joined});
      }
    });
  }
}

TEST_P(Collectives, ARootMayRunFarAhead) {
  launch(3, [](Communicator& world) {
    for (const int count : {2, 3'000}) {
      for (int call = 0; call < 400; ++call) {
        if (world.rank() == 2 && call == 0) {
          std::this_thread::sleep_for(30ms);
        }
        const Tensor data = numbers(count, world.rank() == 0 ? call : -1);
        world.broadcast(data, 0);
        ASSERT_TRUE(counts_from(data, call));
      }
    }
  });
}

TEST_P(Collectives, NobodyLeavesABarrierBeforeAllHaveEntered) {
  for (const int ranks : {1, 2, 5, 11}) {
    Shared<int> entered;
    launch(ranks, [&](Communicator& world) {
      for (int round = 0; round < ranks; ++round) {
        if (world.rank() == round) {
          std::this_thread::sleep_for(5ms);
        }
        entered->fetch_add(1);
        round % 2 == 0 ? world.barrier() : void(world.barrier_async().wait());
        EXPECT_GE(entered->load(), (round + 1) * ranks);
      }
    });
  }
}

}  // namespace
}  // namespace hocket::test
