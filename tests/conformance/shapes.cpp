// What ranks compare of their tensors' shapes, and buffers that overlap.

#include <vector>

#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Shapes);

TEST_P(Shapes, FlatDataAndDimensionsOfOneFitAnyShape) {
  launch(3, [](Communicator& world) {
    const Tensor data = numbers(6, 0);
    world.all_reduce(data.view(std::vector<Sizes>{{2, 3}, {6}, {1, 2, 1, 3}}[world.rank()]));
    EXPECT_TRUE(counts_from(data, 0, 3));
    world.all_gather(data.view(world.rank() == 0 ? Sizes{2, 3} : Sizes{3, 2}), numbers(18, 0));
  });
}

TEST_P(Shapes, OthersAreAMismatchEvenAfterTheSameCallHasFitted) {
  for (const std::int64_t rows : {2, 100'000}) {
    launch(3, [&](Communicator& world) {
      const Tensor data = numbers(3 * rows, 0, 0);
      for (int repeat = 0; repeat < 3; ++repeat) {
        world.all_reduce(data.view({rows, 3}));
      }
      const Sizes own = std::vector<Sizes>{{3 * rows}, {rows, 3}, {3, rows}}[world.rank()];
      // If the flat rank is the first to find it, that knows the two shapes only by their digests.
      expect_error({ErrorCode::mismatch, {}, {"all_reduce", "shape"}},
                   [&] { world.all_reduce(data.view(own)); });
    });
  }
}

TEST_P(Shapes, ABroadcastComparesThemToo) {
  launch(2, [](Communicator& world) {
    const Tensor data = numbers(6, 10 * world.rank());
    expect_error({ErrorCode::mismatch, {}, {"in shape [2, 3]", "in shape [3, 2]"}}, [&] {
      world.broadcast(data.view(world.rank() == 0 ? Sizes{2, 3} : Sizes{3, 2}), 0);
      world.barrier();
    });
    EXPECT_TRUE(counts_from(data, 10 * world.rank()));
  });
}

TEST_P(Shapes, ABatchSendsWhatItsReceivesOverwrite) {
  launch(2, [](Communicator& world) {
    const int other = 1 - world.rank();
    for (const std::int64_t count : {4, 1'000'000}) {
      const Tensor data = numbers(count + 1, world.rank());
      world.batch({Send{data.narrow(0, 0, count), other}, Recv{data.narrow(0, 1, count), other}});
      EXPECT_TRUE(counts_from(data.narrow(0, 1, count), other));
      expect_error({ErrorCode::invalid_argument, {}, {"transfers 0 and 1 overlap"}}, [&] {
        world.batch({Recv{data.narrow(0, 0, 2), other}, Recv{data.narrow(0, 1, 2), other}});
      });
    }
  });
}

TEST_P(Shapes, AResizedOutputServesOneCallAtATime) {
  launch(1, [](Communicator& world) {
    std::vector<int> out;
    Request pending = world.recv_async(resized(out), 0);
    expect_error({ErrorCode::invalid_argument, {}, {"yet to fill"}},
                 [&] { world.recv(resized(out), 0); });
    world.send(7, 0);
    pending.wait();
    world.all_gather(out.front() + 1, resized(out));
    EXPECT_EQ(out, std::vector{8});
  });
}

}  // namespace
}  // namespace hocket::test
