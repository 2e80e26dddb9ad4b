#pragma once

#include "doubles/fake_cuda.hpp"
#include "doubles/rank_gpu.hpp"
#include "support/job.hpp"

namespace hocket::test {

/// Elements: more than a send can leave behind, and enough for several chunks.
inline constexpr int large = 300'000;

/// The data, and then its seal.
inline constexpr int kernels_per_launch = 2;

/// For tests that look inside the doubles.
class OnDoubles : public OnChannel {
  void SetUp() override {
    if (!RankGpu::is_doubled()) {
      GTEST_SKIP() << "needs the doubles";
    }
  }
};

/// Runs the tests of a fixture derived from OnChannel on the named channels only.
#define HOCKET_ON_CHANNELS(Suite, ...)                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })

/// Makes the first calls, during which CUDA and NCCL may wait for the whole GPU.
inline void warm_up(Communicator& group) {
  const Tensor data = numbers(large, 0);
  group.all_reduce(data);
  const Tensor out = numbers(large, 0);
  group.batch({Send{data, (group.rank() + 1) % group.size()},
               Recv{out, (group.rank() + group.size() - 1) % group.size()}});
}

}  // namespace hocket::test
