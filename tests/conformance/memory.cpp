// Very large messages, and what the library itself holds while it moves them.

#include <cstring>
#include <fstream>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Memory);
HOCKET_CHANNEL_SUITE(Huge);

std::int64_t bytes_in(const char* path, const std::string& field) {
  std::ifstream file(path);
  std::string word;
  while (file >> word && word != field) {
  }
  std::int64_t kibibytes = 0;
  EXPECT_TRUE(file >> kibibytes) << path << " has no " << field;
  return kibibytes << 10;
}

/// This process's share of the memory in use, at the peak of its resident size.
std::int64_t peak_footprint() {
  return bytes_in("/proc/self/smaps_rollup", "Pss:") + bytes_in("/proc/self/status", "VmHWM:") -
         bytes_in("/proc/self/status", "VmRSS:");
}

TEST_P(Memory, OwnBuffersStayUnder16MiBOnEightRanks) {
#ifdef HOCKET_IS_SANITIZED
  GTEST_SKIP() << "a sanitizer's own memory would be counted";
#endif
  if (!is_native() || GetParam() == "rdma") {
    GTEST_SKIP() << "this channel's buffers are not ours";
  }
  Latch forked(8);
  Latch finished(8);
  spawn({.count = 8}, [&](int rank) {
    constexpr std::int64_t count = 8 << 20;
    const Tensor in = Tensor::empty({count}, DType::float32);
    const Tensor out = Tensor::empty({count}, DType::float32);
    std::memset(in.data_ptr(), 1, in.nbytes());
    std::memset(out.data_ptr(), 1, out.nbytes());
    forked.arrive_and_wait();
    const std::int64_t before = peak_footprint();

    Communicator world = init();
    const Tensor part = out.narrow(0, 0, count / 8);
    world.all_reduce(in);
    world.all_reduce(Tensor::from_blob(out.data_ptr(), {2 * count}, DType::bfloat16));
    world.reduce(in, 3);
    world.broadcast(in, 5);
    world.reduce_scatter(in, part);
    world.all_gather(part, in);
    world.gather(part, in, 1);
    world.scatter(in, part, 2);
    world.all_to_all(in, out);
    world.batch({Send{in, (rank + 1) % 8}, Recv{out, (rank + 7) % 8}});
    world.barrier();

    EXPECT_LT(peak_footprint() - before, 16 << 20);
    finished.arrive_and_wait();
  });
}

TEST_P(Huge, CorrectToTheLastByteBeyond4GiB) {
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 4096;
  if (bytes_in("/proc/meminfo", "MemAvailable:") < 2 * count + (1 << 30)) {
    return skip_without("9 GiB of free memory");
  }
  launch({.count = 2, .limit = 400s}, [](Communicator& world) {
    const std::vector inputs{random_values(DType::uint8, count, 1, 0),
                             random_values(DType::uint8, count, 1, 1)};
    const Guarded data({inputs.at(world.rank())}, Spacing::contiguous,
                       [](const Tensor& image) { return image.to(test_device()); });
    world.set_timeout(300s);
    world.all_reduce(data.tensor(), ReduceOp::bit_xor);
    const Values mixed = reduce_serially(inputs, ReduceOp::bit_xor);
    EXPECT_EQ(data.difference({mixed}, 0), "");

    // Rank 0 doubles its bytes, so that sending them changes rank 1's.
    world.reduce(data.tensor(), 0);
    world.rank() == 0 ? world.send(data.tensor(), 1) : void(world.recv(data.tensor(), 0));
    EXPECT_EQ(data.difference({reduce_serially({mixed, mixed}, ReduceOp::sum)}, 0), "");
  });
}

}  // namespace
}  // namespace hocket::test
