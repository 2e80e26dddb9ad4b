// How CUDA tensors pass through host memory, as the CUDA double sees it.

#include "gpu/fixtures.hpp"
#include "support/checker.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using Staging = OnDoubles;
HOCKET_ON_CHANNELS(Staging, "shm", "tcp");

constexpr int many_chunks = 6 << 20;  // Elements.

TEST_P(Staging, CopiesRunAheadOfTheWireButOnlyByAFewChunks) {
  Latch counted(1);
  launch(2, [&](Communicator& world) {
    const Tensor data = numbers(many_chunks, 0);
    const std::size_t before = RankGpu::cuda().transfers();
    const auto copies = [&] { return RankGpu::cuda().transfers() - before; };
    if (world.rank() == 1) {
      counted.wait();
    }
    Request request = world.all_reduce_async(data);
    if (world.rank() == 0) {
      wait_until([&] { return copies() >= 2; });
      EXPECT_FALSE(request.wait_for(50ms));
      EXPECT_LE(copies(), 3U);
      counted.count_down();
    }
    request.wait();
    EXPECT_GE(copies(), 2 * 8U);
    EXPECT_TRUE(counts_from(data, 0, 2));
  });
}

TEST_P(Staging, PinnedBuffersAreSmallAndReused) {
  launch(2, [](Communicator& world) {
    const Tensor data = numbers(many_chunks, 0);
    const Tensor out = numbers(many_chunks, 0);
    const auto call = [&] {
      world.all_reduce(data, ReduceOp::max);
      world.all_to_all(data, out);
      world.rank() == 0 ? world.send(data, 1) : void(world.recv(out, 0));
      return RankGpu::cuda().pinned_bytes_ever();
    };
    const std::size_t pinned = call();
    EXPECT_GT(pinned, 0U);
    EXPECT_LT(pinned, data.nbytes());
    EXPECT_EQ(call(), pinned);
  });
}

TEST_P(Staging, CpuCallsLeaveTheGpuAlone) {
  launch(2, [](Communicator& world) {
    std::vector<int> data(large, 1);
    world.all_reduce(data);
    EXPECT_EQ(data.back(), 2);
    EXPECT_EQ(RankGpu::cuda().pinned_bytes_ever(), 0U);
    EXPECT_EQ(RankGpu::cuda().transfers(), 0U);
  });
}

TEST_P(Staging, ACommunicatorServesOneGpu) {
  launch(2, [](Communicator& world) {
    const Tensor first = numbers(4, 0).to(Device("cuda:0"));
    const Tensor second = first.to(Device("cuda:1"));
    const Tensor whole = numbers(8, 0).to(Device("cuda:1"));
    world.all_reduce(first);
    const std::vector<std::string> words{"cuda:0", "cuda:1"};
    expect_error({ErrorCode::unsupported, {}, words}, [&] { world.all_reduce(second); });
    expect_error({ErrorCode::unsupported, {}, words}, [&] { world.send(second, 0); });
    expect_error({ErrorCode::invalid_argument, {}, words}, [&] { world.all_gather(first, whole); });
    world.all_reduce(first);
    EXPECT_TRUE(counts_from(first, 0, 4));
    world.subgroup({0, 1}).all_reduce(second);
    EXPECT_TRUE(counts_from(second, 0, 2));
  });
}

}  // namespace
}  // namespace hocket::test
