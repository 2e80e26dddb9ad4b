// The forms that arguments take: views, containers, buffers that overlap, and shared memory.

#include <array>
#include <complex>
#include <numeric>
#include <span>

#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Arguments);

TEST_P(Arguments, ViewsActAsIfContiguous) {
  for (const int ranks : {1, 2, 3}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      for (const Spacing spacing :
           {Spacing::unaligned, Spacing::stepped, Spacing::columns, Spacing::transposed}) {
        for (const std::int64_t count : {0, 1, 6, 20'002}) {
          checker.check_each_verb({.count = count, .dtype = DType::float64, .spacing = spacing});
        }
        checker.check_each_verb({.count = 10, .spacing = spacing, .form = PartForm::uneven});
        checker.check_each_verb({.count = 10, .spacing = spacing, .async = true});
        checker.check_each_verb(
            {.count = 600, .spacing = world.rank() == 1 ? spacing : Spacing::contiguous});
      }
    });
  }
}

TEST_P(Arguments, AnInputMayRepeatItsElements) {
  launch(3, [](Communicator& world) {
    const Tensor one = numbers(1, 10 + world.rank());
    const Tensor repeated = Tensor::from_blob(one.data_ptr(), {4}, {0}, one.dtype(), one.device());
    const Tensor out = numbers(12, 0);
    world.all_gather(repeated, out);
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_TRUE(counts_from(out.narrow(0, 4 * rank, 4), 10 + rank, 0));
    }
  });
}

TEST_P(Arguments, ContainersAndSingleValues) {
  launch(3, [](Communicator& world) {
    const int me = world.rank();
    std::vector<double> vector{1.0 * me, 0.5};
    world.all_reduce(vector);
    EXPECT_EQ(vector, (std::vector{3.0, 1.5}));

    std::array<int, 4> array{me, me, me, me};
    world.all_reduce(std::span(array).subspan(1, 2), ReduceOp::max);
    EXPECT_EQ(array, (std::array{me, 2, 2, me}));

    std::complex<float> value(1, static_cast<float>(me));
    world.all_reduce(value);
    EXPECT_EQ(value, std::complex<float>(3, 3));

    bool any = me == 1;
    world.all_reduce(any);
    EXPECT_TRUE(any);

    std::vector<int> squares(3);
    world.all_gather(me * me, squares);
    EXPECT_EQ(squares, (std::vector{0, 1, 4}));

    std::string text = me == 2 ? "hello" : ".....";
    world.broadcast(text, 2);
    EXPECT_EQ(text, "hello");
  });
}

TEST_P(Arguments, WhatOnlyTheRootUsesIsIgnoredElsewhere) {
  launch(3, [](Communicator& world) {
    const bool is_root = world.rank() == 1;
    const Tensor whole = is_root ? numbers(6, 0) : numbers(5, -5);
    const Tensor part = numbers(2, -9);
    world.scatter(whole, part, 1);
    EXPECT_TRUE(counts_from(part, 2 * world.rank()));
    world.gather(part, whole, 1);
    EXPECT_TRUE(counts_from(whole, is_root ? 0 : -5));
  });
}

TEST_P(Arguments, OwnPartInPlace) {
  for (const int ranks : {1, 2, 3, 5}) {
    launch(ranks, [ranks](Communicator& world) {
      for (const int count : {1, 300, 150'001}) {
        const int start = world.rank() * count;
        const Tensor whole = numbers(ranks * count, -1, 0);
        const Tensor mine = whole.narrow(0, start, count);

        mine.copy_(numbers(count, start));
        world.all_gather(mine, whole);
        EXPECT_TRUE(counts_from(whole, 0));

        world.reduce_scatter(whole, mine);
        EXPECT_TRUE(counts_from(whole.narrow(0, 0, start), 0));
        EXPECT_TRUE(counts_from(mine, start * ranks, ranks));
        EXPECT_TRUE(counts_from(whole.narrow(0, start + count, whole.numel() - start - count),
                                start + count));

        world.gather(mine, whole, ranks - 1);
        EXPECT_TRUE(world.rank() != ranks - 1 || counts_from(whole, 0, ranks));
        whole.copy_(numbers(ranks * count, world.rank()));
        world.scatter(whole, mine, 0);
        EXPECT_TRUE(counts_from(mine, start));
      }
    });
  }
}

// An exchange in place could overwrite what it has not sent yet. Refusing is as right as working.
TEST_P(Arguments, OtherOverlapIsRefusedOrRight) {
  launch(3, [](Communicator& world) {
    const auto works = [](const std::function<void()>& call) {
      try {
        call();
        return true;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::invalid_argument) << error.what();
        return false;
      }
    };
    const int me = world.rank();
    for (const int count : {2, 200'001}) {
      Tensor both = numbers(3 * count, 3 * count * me);
      if (works([&] { world.all_to_all(both, both); })) {
        for (int from = 0; from < 3; ++from) {
          EXPECT_TRUE(counts_from(both.narrow(0, from * count, count), (3 * from + me) * count));
        }
      } else {
        EXPECT_TRUE(counts_from(both, 3 * count * me));
      }

      both = numbers(3 * count, me * count - 1);
      const bool gathered = works([&] { world.all_gather(both.narrow(0, 1, count), both); });
      EXPECT_TRUE(counts_from(both, gathered ? 0 : me * count - 1));

      both = numbers(3 * count, 0);
      const Tensor astride = both.narrow(0, 1, count);
      const bool reduced = works([&] { world.reduce_scatter(both, astride); });
      EXPECT_TRUE(reduced ? counts_from(astride, 3 * me * count, 3) : counts_from(both, 0));
    }
  });
}

TEST_P(Arguments, SharedMemoryOnAllRanksOrOnlySome) {
  for (const int ranks : {1, 2, 3, 5}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      checker.share((8 + world.rank()) << 20);
      for (const bool shared : {true, world.rank() % 2 == 0, world.rank() == 1}) {
        for (const std::int64_t count : {0, 3, 1'025, 400'001 / world.size()}) {
          checker.check_each_verb({.count = count, .shared = shared});
        }
        checker.check_each_verb(
            {.count = 70'001, .dtype = DType::bfloat16, .op = ReduceOp::avg, .shared = shared});
        checker.check_each_verb({.count = 20'001, .spacing = Spacing::unaligned, .shared = shared});
        checker.check_each_verb({.count = 9'000, .spacing = Spacing::stepped, .shared = shared});
        checker.check_each_verb(
            {.count = 20'001, .form = PartForm::uneven, .shared = shared, .async = true});
      }
    });
  }
}

TEST_P(Arguments, SharedTensorsComeAndGo) {
  launch(3, [](Communicator& world) {
    constexpr int count = 100'000;
    Tensor last;
    for (int round = 0; round < 5; ++round) {
      const Tensor none = world.shared_empty({0, 3}, DType::float32);
      world.all_reduce(none);
      const Tensor first = world.shared_empty({2, count / 2}, DType::int32);
      EXPECT_EQ(first.sizes(), (Sizes{2, count / 2}));
      last = world.shared_empty({count}, DType::int32);

      // Ranks need not pass parts of the same allocation.
      const Tensor data = world.rank() == round % 3 ? first.view({count}) : last;
      data.copy_(numbers(count, round + world.rank()));
      world.all_reduce(std::span(data.data_ptr<int>(), count));
      EXPECT_TRUE(counts_from(data, 3 * round + 3, 3));
    }
    last.copy_(numbers(count, world.rank()));
    world.close();
    EXPECT_TRUE(counts_from(last, world.rank())) << "the tensor must outlive its communicator";
  });
}

}  // namespace
}  // namespace hocket::test
