#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "kernels/instruction_sets.hpp"
#include "kernels/reference.hpp"

namespace hocket::test {
namespace {

using detail::InstructionSet;
using detail::Operand;
using Rows = std::vector<Bytes>;

constexpr std::array real_floats{DType::float16, DType::bfloat16, DType::float32, DType::float64};
constexpr std::size_t long_row = 151;  // Reaches the unrolled, narrow and single loops of any set.

Rows awkward_rows(DType dtype, std::size_t ranks, std::size_t count) {
  Rows rows;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    rows.push_back(awkward_values(dtype, count, 100 * ranks + rank));
  }
  return rows;
}

std::vector<Operand> operands_of(std::span<const Bytes> rows, std::size_t offset = 0) {
  std::vector<Operand> operands;
  for (const Bytes& row : rows) {
    operands.push_back({row.data() + offset, false});
  }
  return operands;
}

testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected) {
  if (actual.size() == expected.size() &&
      std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto wrong = std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end());
  return testing::AssertionFailure() << "byte " << wrong.first - actual.begin() << " is wrong";
}

class Kernels : public testing::TestWithParam<const InstructionSet*> {
 protected:
  /// Calls `check(dtype, op)` for every reduction that exists, until one fails.
  template <class Check>
  static void for_each_reduction(Check check) {
    for (std::size_t row = 0; row < detail::dtype_table.size(); ++row) {
      for (std::size_t column = 0; column < detail::reduce_op_count && !HasFailure(); ++column) {
        const auto dtype = static_cast<DType>(row);
        const auto op = static_cast<ReduceOp>(column);
        SCOPED_TRACE(std::string(to_string(dtype)) + ", op " + std::to_string(column));
        ASSERT_EQ(GetParam()->find(dtype, op) != nullptr, reference_supports(dtype, op));
        if (reference_supports(dtype, op)) {
          check(dtype, op);
        }
      }
    }
  }

  static Bytes call(DType dtype, ReduceOp op, const std::vector<Operand>& operands,
                    std::size_t count, std::size_t contributors) {
    Bytes out(count * (contributors == detail::unfinished ? detail::partial_element_size(dtype, op)
                                                          : element_size(dtype)));
    GetParam()->find(dtype, op)(operands, out.data(), count, static_cast<int>(contributors));
    return out;
  }

  static Bytes reduce(DType dtype, ReduceOp op, const Rows& rows) {
    return call(dtype, op, operands_of(rows), rows[0].size() / element_size(dtype), rows.size());
  }

  /// Rank by rank in turn, `odd` against `usual` on the others must give `expected`.
  static void expect_on_each_rank(DType dtype, ReduceOp op, std::size_t ranks, double odd,
                                  double usual, double expected) {
    for (std::size_t holder = 0; holder < ranks; ++holder) {
      Rows rows(ranks, repeated(dtype, usual, long_row));
      rows[holder] = repeated(dtype, odd, long_row);
      EXPECT_TRUE(same_bytes(reduce(dtype, op, rows), repeated(dtype, expected, long_row)))
          << to_string(dtype) << ", " << odd << " on rank " << holder;
    }
  }
};

/// Rounds upwards and flushes subnormals, as code that was linked with -ffast-math might.
void set_odd_float_mode() {
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040U);
#elif defined(__aarch64__)
  std::fenv_t mode{};
  std::fegetenv(&mode);
  mode.__fpcr |= 1U << 24U;
  std::fesetenv(&mode);
#endif
}

TEST_P(Kernels, TheCallersFloatingPointModeChangesNothingAndStays) {
  const auto third = [] {
    const volatile double one = 1;
    const volatile double result = one / 3;
    return +result;
  };
  for_each_reduction([&](DType dtype, ReduceOp op) {
    const Rows rows = awkward_rows(dtype, 3, long_row);
    const auto reduced = [&] {
      Bytes out(rows[0].size());
      GetParam()->find(dtype, op)(operands_of(rows), out.data(), long_row, 3);
      return out;
    };
    const Bytes expected = reduced();
    const double nearest = third();
    set_odd_float_mode();
    const Bytes actual = reduced();
    const double upwards = third();
    std::fesetenv(FE_DFL_ENV);
    EXPECT_TRUE(same_bytes(actual, expected));
    EXPECT_GT(upwards, nearest);
  });
}

TEST_P(Kernels, MatchTheReferenceForEveryNumberOfOperands) {
  for_each_reduction([](DType dtype, ReduceOp op) {
    for (std::size_t ranks = 1; ranks <= detail::max_operands; ++ranks) {
      const Rows rows = awkward_rows(dtype, ranks, long_row);
      ASSERT_TRUE(same_bytes(reduce(dtype, op, rows), reference_reduce(dtype, op, rows))) << ranks;
    }
  });
}

TEST_P(Kernels, GiveTheSameBitsAtEveryLengthPositionAndAlignmentAndWriteNothingElse) {
  for_each_reduction([](DType dtype, ReduceOp op) {
    constexpr std::byte guard{0xA5};
    const std::size_t size = element_size(dtype);
    for (const int ranks : {2, 3}) {
      Rows rows = awkward_rows(dtype, ranks, 130);
      const Bytes whole = reference_reduce(dtype, op, rows);
      for (Bytes& row : rows) {
        row.insert(row.begin(), guard);  // Makes every address odd.
      }
      for (std::size_t count = 0; count <= 130; ++count) {
        // The last elements, so that reading too far leaves the allocation.
        const std::size_t skipped = (130 - count) * size;
        const std::size_t margin = 64 + count % 16;
        Bytes out(2 * margin + count * size, guard);
        Bytes expected = out;
        std::memcpy(&expected[margin], whole.data() + skipped, count * size);
        GetParam()->find(dtype, op)(operands_of(rows, 1 + skipped), &out[margin], count, ranks);
        ASSERT_TRUE(same_bytes(out, expected)) << ranks << " ranks, " << count << " elements";
      }
    }
  });
}

TEST_P(Kernels, GiveTheSameBitsWhereverTheTreeIsCutIntoCalls) {
  for_each_reduction([](DType dtype, ReduceOp op) {
    for (const std::size_t ranks : {3, 5, 8, 21}) {
      const Rows rows = awkward_rows(dtype, ranks, long_row);
      const Bytes expected = reference_reduce(dtype, op, rows);
      for (const std::size_t group : {2, 4, 16}) {
        Rows partials;
        partials.reserve(ranks);
        std::vector<Operand> operands;
        for (std::size_t first = 0; first < ranks; first += group) {
          const auto members =
              operands_of(std::span(rows).subspan(first, std::min(group, ranks - first)));
          partials.push_back(call(dtype, op, members, long_row, detail::unfinished));
          operands.push_back(members.size() == 1 ? members[0]
                                                 : Operand{partials.back().data(), true});
        }
        ASSERT_TRUE(same_bytes(call(dtype, op, operands, long_row, ranks), expected))
            << ranks << " ranks in groups of " << group;
      }
    }
  });
}

TEST_P(Kernels, WritePartialHalvesAsFloat32InElementOrder) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    Rows rows(1);
    Bytes expected;
    for (std::size_t index = 0; index < long_row; ++index) {
      const auto value = static_cast<double>(index);
      std::ranges::copy(repeated(dtype, value, 1), std::back_inserter(rows[0]));
      std::ranges::copy(repeated(DType::float32, value, 1), std::back_inserter(expected));
    }
    EXPECT_TRUE(same_bytes(
        call(dtype, ReduceOp::sum, operands_of(rows), long_row, detail::unfinished), expected));
  }
}

TEST_P(Kernels, MayWriteOverAnyOperand) {
  for_each_reduction([](DType dtype, ReduceOp op) {
    for (const int ranks : {2, 5}) {
      const Rows inputs = awkward_rows(dtype, ranks, long_row);
      const Bytes expected = reference_reduce(dtype, op, inputs);
      for (int target = 0; target < ranks; ++target) {
        Rows rows = inputs;
        GetParam()->find(dtype, op)(operands_of(rows), rows[target].data(), long_row, ranks);
        ASSERT_TRUE(same_bytes(rows[target], expected)) << target << " of " << ranks;
      }
    }
  });
}

TEST_P(Kernels, RoundEveryHalfPatternOnceAgainstShuffledPartners) {
  std::vector<std::uint16_t> patterns(65536);
  std::iota(patterns.begin(), patterns.end(), std::uint16_t{0});
  std::mt19937 random(1);
  Rows rows;
  for (int rank = 0; rank < 3; ++rank) {
    const auto bytes = std::as_bytes(std::span(patterns));
    rows.emplace_back(bytes.begin(), bytes.end());
    std::shuffle(patterns.begin(), patterns.end(), random);
  }
  // Most shuffled partners are too small to matter. A neighbour forces a tie or a near one.
  Bytes neighbours = rows[0];
  std::rotate(neighbours.begin(), neighbours.begin() + 2, neighbours.end());

  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const Rows& list :
         {Rows{rows[0]}, Rows{rows[0], rows[1]}, Rows{rows[0], neighbours}, rows}) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::avg, ReduceOp::product, ReduceOp::min}) {
        EXPECT_TRUE(same_bytes(reduce(dtype, op, list), reference_reduce(dtype, op, list)))
            << to_string(dtype) << ", op " << static_cast<int>(op) << ", " << list.size();
      }
    }
  }
}

TEST_P(Kernels, AccumulateHalvesInFloat32) {
  expect_on_each_rank(DType::bfloat16, ReduceOp::sum, 8, 256, 1, 264);
  expect_on_each_rank(DType::float16, ReduceOp::avg, 3, 60000, 60000, 60000);
  expect_on_each_rank(DType::float16, ReduceOp::avg, 1, 60000, 60000, 60000);
  expect_on_each_rank(DType::float16, ReduceOp::sum, 2, 60000, 60000, HUGE_VAL);
  expect_on_each_rank(DType::float16, ReduceOp::sum, 3, 0x1p-23, 0x1p-24, 0x1p-22);
}

TEST_P(Kernels, LetNanWinAndOrderZerosOnEveryRank) {
  for (const DType dtype : real_floats) {
    expect_on_each_rank(dtype, ReduceOp::min, 5, NAN, -HUGE_VAL, NAN);
    expect_on_each_rank(dtype, ReduceOp::max, 5, NAN, HUGE_VAL, NAN);
    expect_on_each_rank(dtype, ReduceOp::min, 5, -0.0, 0.0, -0.0);
    expect_on_each_rank(dtype, ReduceOp::max, 5, 0.0, -0.0, 0.0);
    expect_on_each_rank(dtype, ReduceOp::sum, 5, -0.0, -0.0, -0.0);
  }
}

TEST_P(Kernels, WrapIntegersAndCompareThemByTheirSign) {
  const auto row = [](int value) { return Bytes(long_row, static_cast<std::byte>(value)); };
  EXPECT_EQ(reduce(DType::int8, ReduceOp::sum, {row(100), row(100)}), row(-56));
  EXPECT_EQ(reduce(DType::int8, ReduceOp::avg, {row(-3), row(-4)}), row(-3));
  EXPECT_EQ(reduce(DType::uint8, ReduceOp::avg, {row(200), row(203)}), row(201));
  const Rows largest(3, Bytes(512, std::byte{255}));
  EXPECT_EQ(reduce(DType::uint64, ReduceOp::avg, largest), largest[0]);
  EXPECT_EQ(reduce(DType::int8, ReduceOp::max, {row(200), row(1)}), row(1));
  EXPECT_EQ(reduce(DType::uint8, ReduceOp::max, {row(200), row(1)}), row(200));
  EXPECT_EQ(reduce(DType::uint64, ReduceOp::min, {Bytes(512, std::byte{200}), Bytes(512)}),
            Bytes(512));
}

TEST(KernelChoice, IsTheBestSetAndRefusesWhatDoesNotExist) {
  EXPECT_EQ(detail::find_reduce_kernel(DType::float32, ReduceOp::sum),
            detail::usable_instruction_sets().front()->find(DType::float32, ReduceOp::sum));
  EXPECT_EQ(detail::find_reduce_kernel(DType::float8_e4m3, ReduceOp::sum), nullptr);
  EXPECT_EQ(detail::find_reduce_kernel(DType{200}, ReduceOp::sum), nullptr);
  EXPECT_EQ(detail::find_reduce_kernel(DType::int8, ReduceOp{200}), nullptr);
}

INSTANTIATE_TEST_SUITE_P(On, Kernels,
                         testing::ValuesIn(detail::usable_instruction_sets().begin(),
                                           detail::usable_instruction_sets().end()),
                         [](const auto& set) { return std::string(set.param->name); });

}  // namespace
}  // namespace hocket::test
