// The suite's own instruments: a checker that cannot fail would pass any library.

#include <gtest/gtest.h>

#include "support/guarded.hpp"

namespace hocket::test {
namespace {

TEST(Reference, AGuardedBufferShowsOneWrongBitAndOneStrayWrite) {
  const std::vector values{random_values(DType::float32, 5'000, 1, 0)};
  for (const Spacing spacing : {Spacing::contiguous, Spacing::columns, Spacing::transposed}) {
    const auto after_flipping = [&](std::optional<int> element, int roundings) {
      const Guarded buffer(values, spacing, [](const Tensor& image) { return image; });
      if (element) {
        static_cast<std::uint32_t*>(buffer.tensor().data_ptr())[*element] ^= 1U;
      }
      return buffer.difference(values, roundings);
    };
    EXPECT_EQ(after_flipping({}, 0), "");
    EXPECT_TRUE(after_flipping(4'999, 0).ends_with("(1 of 5000 are wrong)"));
    EXPECT_EQ(after_flipping(4'999, 2), "");
    EXPECT_EQ(after_flipping(-1, 2), "memory outside the buffer was written");
    EXPECT_EQ(after_flipping(spacing == Spacing::columns ? 2 : 5'000, 2),
              "memory outside the buffer was written");
  }
}

TEST(Reference, ItsDataShowsTheOrderOfASum) {
  std::vector<Values> ranks;
  for (const int rank : {0, 1, 2, 3}) {
    ranks.push_back(random_values(DType::float32, 30, 1, rank));
  }
  const auto sum_on = [&](const std::vector<int>& hosts) {
    return reduce_serially(ranks, ReduceOp::sum, hosts).cycle;
  };
  EXPECT_EQ(sum_on({}), sum_on({7, 7, 3, 3}));
  EXPECT_NE(sum_on({}), sum_on({0, 1, 0, 1}));
  EXPECT_NE(sum_on({}), sum_on({0, 0, 0, 1}));
}

TEST(Reference, HalvesRoundToNearestEven) {
  EXPECT_EQ(to_half(DType::float16, 1.0F), 0x3C00);
  EXPECT_EQ(to_half(DType::float16, 2049.0F), to_half(DType::float16, 2048.0F));
  EXPECT_EQ(to_half(DType::float16, 2051.0F), to_half(DType::float16, 2052.0F));
  EXPECT_EQ(to_half(DType::float16, 65520.0F), 0x7C00);
  EXPECT_EQ(to_half(DType::float16, -0x1p-24F), 0x8001);
  EXPECT_EQ(from_half(DType::float16, 0x8001), -0x1p-24F);
  EXPECT_EQ(from_half(DType::bfloat16, to_half(DType::bfloat16, 263.0F)), 264.0F);
}

}  // namespace
}  // namespace hocket::test
