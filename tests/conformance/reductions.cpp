// Dtypes, ops, and the promises about the bits of a result.

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Reductions);

template <class T>
Values values_of(DType dtype, const std::vector<T>& cycle, std::int64_t count) {
  const auto bytes = std::as_bytes(std::span(cycle));
  return {dtype, count, {bytes.begin(), bytes.end()}};
}

Values constant(DType dtype, float value, std::int64_t count) {
  if (element_size(dtype) == 2) {
    return values_of(dtype, std::vector(64, to_half(dtype, value)), count);
  }
  return dtype == DType::float32 ? values_of(dtype, std::vector(64, value), count)
                                 : values_of(dtype, std::vector<double>(64, value), count);
}

/// All-reduces the pieces of `mine` as one buffer, and says how the result differs from `expected`.
std::string error_in_all_reduce(Communicator& world, const std::vector<Values>& mine, ReduceOp op,
                                const std::vector<Values>& expected) {
  const Guarded data(mine, Spacing::contiguous,
                     [](const Tensor& image) { return image.to(test_device()); });
  world.all_reduce(data.tensor(), op);
  return data.difference(expected, 0);
}

TEST_P(Reductions, EveryDTypeAndOp) {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    launch(ranks, [](Communicator& world) {
      Checker checker(world);
      for (int type = 0; type <= static_cast<int>(DType::float8_e5m2); ++type) {
        for (int kind = 0; kind <= static_cast<int>(ReduceOp::bit_xor); ++kind) {
          Case call{.dtype = static_cast<DType>(type),
                    .op = static_cast<ReduceOp>(kind),
                    .root = (type + kind) % world.size()};
          if (!can_reduce(call.dtype, call.op)) {
            continue;
          }
          for (const Verb verb : reducing_verbs) {
            call.verb = verb;
            call.count = 67;
            checker.check(call);
          }
          call.verb = reducing_verbs.at((type + kind) % reducing_verbs.size());
          call.count = 40'000 / static_cast<std::int64_t>(element_size(call.dtype)) + 1;
          checker.check(call);
        }
      }
    });
  }
}

TEST_P(Reductions, EveryDTypeMovesAndSpansChunks) {
  launch(3, [](Communicator& world) {
    Checker checker(world);
    for (int type = 0; type <= static_cast<int>(DType::float8_e5m2); ++type) {
      const auto dtype = static_cast<DType>(type);
      for (const Verb verb : all_verbs) {
        if (verb > Verb::reduce_scatter || can_reduce(dtype, ReduceOp::sum)) {
          checker.check({.verb = verb, .count = 5, .dtype = dtype, .root = type % 3});
          checker.check({.verb = verb,
                         .count = 600'000 / static_cast<std::int64_t>(element_size(dtype)) + 1,
                         .dtype = dtype,
                         .root = type % 3});
        }
      }
    }
  });
}

TEST_P(Reductions, IntegersWrapAndCompareByTheirOwnSignAtEveryLength) {
  launch(3, [](Communicator& world) {
    EXPECT_EQ(error_in_all_reduce(world, {values_of<std::int8_t>(DType::int8, {100}, 1)},
                                  ReduceOp::sum, {values_of<std::int8_t>(DType::int8, {44}, 1)}),
              "");
    const std::vector<std::uint32_t> top_bit{0x80000000U};
    EXPECT_EQ(
        error_in_all_reduce(
            world, {values_of(DType::uint32, world.rank() == 1 ? top_bit : std::vector{7U}, 1)},
            ReduceOp::max, {values_of(DType::uint32, top_bit, 1)}),
        "");

    Checker checker(world);
    for (int count = 1; count <= 130; ++count) {
      checker.check({.count = count, .dtype = DType::int8});
      checker.check({.count = count, .dtype = DType::int8, .op = ReduceOp::avg});
      for (const DType dtype : {DType::uint8, DType::uint16, DType::uint32, DType::uint64}) {
        checker.check(
            {.count = count, .dtype = dtype, .op = count % 2 == 0 ? ReduceOp::min : ReduceOp::max});
      }
    }
  });
}

TEST_P(Reductions, NanWinsWhicheverRankHoldsIt) {
  launch(3, [](Communicator& world) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      for (int count = 1; count <= 130; ++count) {
        const Values nans = constant(dtype, std::numeric_limits<float>::quiet_NaN(), count);
        const Values mine = world.rank() == count % 3 ? nans : constant(dtype, 1.5F, count);
        for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
          ASSERT_EQ(error_in_all_reduce(world, {mine}, op, {nans}), "") << dtype << ' ' << op;
        }
      }
    }
  });
}

TEST_P(Reductions, AverageInAWorldOfOneChangesNothing) {
  launch(1, [](Communicator& world) {
    for (const DType dtype : {DType::float16, DType::float32, DType::int64}) {
      const Values values = random_values(dtype, 1000, 1, 0);
      EXPECT_EQ(error_in_all_reduce(world, {values}, ReduceOp::avg, {values}), "");
    }
  });
}

/// Guarantees that only the native channels give.
class ExactReductions : public OnChannel {
  void SetUp() override {
    if (!is_native()) {
      GTEST_SKIP() << "this channel promises no order of summation";
    }
  }
};
HOCKET_ON_EACH_CHANNEL(ExactReductions);

TEST_P(ExactReductions, FiveRanksAddInTheDocumentedOrder) {
  launch(5, [](Communicator& world) {
    // From left to right this gives 1.25, and in exact arithmetic 2.25.
    constexpr std::array x{1e8F, 1.0F, -1e8F, 1.0F, 0.25F};
    constexpr float expected = ((x[0] + x[1]) + (x[2] + x[3])) + x[4];
    static_assert(expected == 0.25F);
    for (const int count : {1, 100'000}) {
      EXPECT_EQ(error_in_all_reduce(world, {constant(DType::float32, x.at(world.rank()), count)},
                                    ReduceOp::sum, {constant(DType::float32, expected, count)}),
                "");
    }
  });
}

TEST_P(ExactReductions, BFloat16IsRoundedOnce) {
  launch(8, [](Communicator& world) {
    for (int holder = 0; holder < world.size(); ++holder) {
      for (const int count : {1, 100'000}) {
        const Values mine = constant(DType::bfloat16, world.rank() == holder ? 256 : 1, count);
        EXPECT_EQ(error_in_all_reduce(world, {mine}, ReduceOp::sum,
                                      {constant(DType::bfloat16, 264, count)}),
                  "");
      }
    }
  });
}

TEST_P(ExactReductions, Float16AverageDoesNotOverflowOnTheWay) {
  launch(3, [](Communicator& world) {
    for (const int count : {1, 100'000}) {
      const Values large = constant(DType::float16, 60'000, count);
      EXPECT_EQ(error_in_all_reduce(world, {large}, ReduceOp::avg, {large}), "");
    }
  });
}

TEST_P(ExactReductions, EveryHalfPatternAgainstShuffledPartners) {
  launch(2, [](Communicator& world) {
    std::vector<std::uint16_t> patterns(65'536);
    std::iota(patterns.begin(), patterns.end(), 0);
    std::vector<std::uint16_t> partners = patterns;
    std::ranges::shuffle(partners, std::mt19937(1));
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      const std::vector inputs{values_of(dtype, patterns, 65'536),
                               values_of(dtype, partners, 65'536)};
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::avg}) {
        EXPECT_EQ(error_in_all_reduce(world, {inputs.at(world.rank())}, op,
                                      {reduce_serially(inputs, op)}),
                  "")
            << dtype << ' ' << op;
      }
    }
  });
}

TEST_P(ExactReductions, ARowHasTheSameBitsAloneAndAtAnyOffset) {
  launch(7, [](Communicator& world) {
    std::vector<Values> rows;
    rows.reserve(world.size());
    for (int rank = 0; rank < world.size(); ++rank) {
      rows.push_back(random_values(DType::float32, 257, 1, rank));
    }
    const Values sum = reduce_serially(rows, ReduceOp::sum);
    for (const int before : {0, 1, 1'000, 32'700, 300'001}) {
      for (const int after : {0, 70'001}) {
        const Values head = constant(DType::float32, 0, before);
        const Values tail = constant(DType::float32, 0, after);
        EXPECT_EQ(error_in_all_reduce(world, {head, rows[world.rank()], tail}, ReduceOp::sum,
                                      {head, sum, tail}),
                  "");
      }
    }
  });
}

}  // namespace
}  // namespace hocket::test
