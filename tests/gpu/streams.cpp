// How calls are ordered with the caller's streams. These run on a real GPU too.

#include "doubles/gate.hpp"
#include "gpu/fixtures.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Streams);

TEST_P(Streams, CallsWaitForTheCallersStreamButStartingDoesNot) {
  launch(2, [](Communicator& world) {
    warm_up(world);
    const int peer = 1 - world.rank();
    const Tensor source = numbers(large, 1);
    const Tensor data = numbers(large, -1, 0);
    const Tensor outgoing = numbers(large, -1, 0);
    const Tensor incoming = numbers(large, -1, 0);
    const cuda::Stream stream;
    Gate gate(stream);
    std::array<Request, 2> requests;
    {
      const cuda::StreamGuard guard(stream);
      data.copy_(source);
      outgoing.copy_(source);
      requests = {world.all_reduce_async(data),
                  world.batch_async({Send{outgoing, peer}, Recv{incoming, peer}})};
    }
    for (Request& request : requests) {
      EXPECT_FALSE(request.wait_for(30ms));
    }
    gate.open();
    for (Request& request : requests) {
      request.wait();
    }
    EXPECT_TRUE(counts_from(data, 2, 2));
    EXPECT_TRUE(counts_from(incoming, 1));
  });
}

TEST_P(Streams, WaitOnOrdersAnotherStream) {
  launch(2, [](Communicator& world) {
    const int peer = 1 - world.rank();
    const cuda::Stream reader;
    for (const int count : {5, large}) {
      for (const int columns : {1, 2}) {
        const Tensor matrix = numbers(std::int64_t{count} * columns, 0).view({count, columns});
        const Tensor data = matrix.narrow(1, 0, 1);
        const Tensor seen = numbers(count, -1, 0).view({count, 1});
        const auto read_after = [&](Request request) {
          request.wait_on(reader);
          const cuda::StreamGuard guard(reader);
          seen.copy_(data);
          reader.synchronize();
          request.wait();
        };
        std::this_thread::sleep_for(world.rank() * 10ms);
        read_after(world.all_reduce_async(data));
        EXPECT_TRUE(counts_from(seen, 0, 2 * columns));
        const Tensor outgoing = numbers(count, world.rank());
        read_after(world.batch_async({Send{outgoing, peer}, Recv{data, peer}}));
        EXPECT_TRUE(counts_from(seen, peer));
      }
    }
  });
}

TEST_P(Streams, WaitOnWithCpuMemoryWaitsOnTheHost) {
  launch(2, [](Communicator& world) {
    int value = 3;
    std::this_thread::sleep_for(world.rank() * 20ms);
    Request request = world.all_reduce_async(value);
    request.wait_on(cuda::current_stream());
    EXPECT_EQ(value, 6);
    Request().wait_on(cuda::current_stream());
  });
}

TEST_P(Streams, EachCallSeesTheLastOnesResultWhateverItsRoute) {
  launch(3, [](Communicator& world) {
    const Tensor data = numbers(large, 0);
    std::vector<Request> requests;
    int on_host = 1;
    for (int round = 0; round < 2; ++round) {
      requests.push_back(world.all_reduce_async(data));
      requests.push_back(world.all_reduce_async(data, ReduceOp::bit_xor));  // Never on NCCL.
      requests.push_back(world.all_reduce_async(on_host));
      requests.push_back(world.all_reduce_async(data));
    }
    requests.back().wait();
    EXPECT_TRUE(counts_from(data, 0, 81));
    EXPECT_EQ(on_host, 9);
  });
}

TEST_P(Streams, OneBatchMayHoldCpuAndGpuMemory) {
  launch(2, [](Communicator& world) {
    const int me = world.rank();
    const Tensor outgoing = numbers(large, me);
    const Tensor incoming = numbers(large, -1, 0);
    int heard = -1;
    Request request = world.batch_async(
        {Send{outgoing, 1 - me}, Send{me, 1 - me}, Recv{incoming, 1 - me}, Recv{heard, 1 - me}});
    request.wait_on(cuda::current_stream());
    EXPECT_EQ(heard, 1 - me);
    EXPECT_TRUE(counts_from(incoming, 1 - me));
  });
}

}  // namespace
}  // namespace hocket::test
