// Rules of CUDA and NCCL whose breach shows only on some machines or with some timing. The doubles
// make each of them certain.

#include <gmock/gmock.h>

#include "cuda/framework_cache.hpp"
#include "doubles/fake_nccl.hpp"
#include "doubles/gate.hpp"
#include "gpu/fixtures.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using testing::HasSubstr;

using VendorRules = OnDoubles;
HOCKET_ON_CHANNELS(VendorRules, "nccl");

using CudaRules = OnDoubles;
HOCKET_ON_CHANNELS(CudaRules, "nccl", "shm");

TEST_P(VendorRules, AKernelThatAPeersAbortEndsIsNoSuccess) {
  using Start = std::function<Request(Communicator&, const Tensor&)>;
  const auto pass = [](int from) -> Start {
    return [from](Communicator& world, const Tensor& data) {
      return world.rank() == from ? world.send_async(data, 1 - from) : world.recv_async(data, from);
    };
  };
  const Start sum = [](auto& world, auto& data) { return world.all_reduce_async(data); };
  for (const Start& start : {sum, pass(0), pass(1)}) {
    Latch looked(1);
    launch(2, [&](Communicator& world) {
      warm_up(world);
      const Tensor data = numbers(large, 0);
      RankGpu::nccl().is_about_to_abort = world.rank() == 0;
      const int before = RankGpu::nccl().kernels;
      Request request = start(world, data);
      if (world.rank() == 0) {
        looked.wait();
        world.abort();
      } else {
        wait_until([&] { return RankGpu::nccl().ended_kernels == before + kernels_per_launch; });
        EXPECT_FALSE(request.wait_for(100ms));
        looked.count_down();
      }
      expect_error({ErrorCode::aborted, {{0}}}, [&] { request.wait(); });
      EXPECT_FALSE(RankGpu::cuda().has_trapped()) << "no stream waited for it";
    });
  }
}

TEST_P(VendorRules, MessagesAreLaunchedInOneOrderOnAllRanks) {
  constexpr int ranks = 4;
  launch(ranks, [](Communicator& world) {
    world.set_timeout(20s);
    RankGpu::nccl().runs_kernels_in_turn = true;
    warm_up(world);
    const int me = world.rank();
    const int before = RankGpu::nccl().kernels;
    const Tensor outgoing = numbers(20'000, me);
    const Tensor incoming = numbers(std::int64_t{ranks} * 20'000, -1, 0).view({ranks, 20'000});
    for (int round = 0; round < 10; ++round) {
      std::vector<Request> requests;
      for (int distance = 1; distance < ranks; ++distance) {
        const int from = (me + ranks - distance) % ranks;
        requests.push_back(world.send_async(outgoing, (me + distance) % ranks));
        requests.push_back(world.recv_async(incoming.narrow(0, from, 1), from));
      }
      for (Request& request : requests) {
        request.wait();
      }
    }
    for (int from = 0; from < ranks; ++from) {
      EXPECT_TRUE(from == me || counts_from(incoming.narrow(0, from, 1), from));
    }
    EXPECT_EQ(RankGpu::nccl().kernels - before, 10 * 2 * (ranks - 1) * kernels_per_launch);
    EXPECT_EQ(RankGpu::nccl().communicators, 1);
  });
}

TEST_P(VendorRules, AMessageIsNotQueuedBehindACollectiveThatWaitsForIt) {
  launch(3, [](Communicator& world) {
    world.set_timeout(20s);
    warm_up(world);
    const Tensor data = numbers(large, 0);
    const Tensor message = numbers(large, world.rank());
    int go = 0;
    if (world.rank() == 2) {
      world.recv(go, 1);
    }
    Request sum = world.all_reduce_async(data);
    if (world.rank() == 0) {
      world.send(message, 1);
    } else if (world.rank() == 1) {
      world.recv(message, 0);
      world.send(go, 2);
      EXPECT_TRUE(counts_from(message, 0));
    }
    sum.wait();
    EXPECT_TRUE(counts_from(data, 0, 3));
  });
}

TEST_P(VendorRules, AMessageWhoseStreamIsBusyHoldsUpNoOther) {
  for (const int busy : {0, 1}) {
    launch(3, [&](Communicator& world) {
      world.set_timeout(10s);
      warm_up(world);
      const int me = world.rank();
      const Tensor held = numbers(large, me);
      const Tensor data = numbers(large, me);
      const Tensor out = numbers(large, me);
      const cuda::Stream stream;
      Gate gate(stream);
      Request request;
      if (me < 2) {
        const cuda::StreamGuard guard(me == busy ? stream : cuda::current_stream());
        request = me == 0 ? world.send_async(held, 1) : world.recv_async(held, 0);
        EXPECT_FALSE(request.wait_for(50ms));
      }
      world.batch({Send{data, (me + 1) % 3, 1}, Recv{out, (me + 2) % 3, 1}});
      world.barrier();
      gate.open();
      request.wait();
      EXPECT_TRUE(me == 2 || counts_from(held, 0));
    });
  }
}

TEST_P(VendorRules, ARankMayLeaveAfterAFirstCollectiveThatWasStaged) {
  Latch left(1);
  launch(3, [&](Communicator& world) {
    world.set_timeout(10s);
    const Tensor data = numbers(large, world.rank());
    world.all_reduce(data.narrow(0, 0, 0), ReduceOp::bit_or);
    if (world.rank() == 2) {
      world.close();
      left.count_down();
      return;
    }
    left.wait();
    world.rank() == 0 ? world.send(data, 1) : void(world.recv(data, 0));
    EXPECT_TRUE(counts_from(data, 0));
    EXPECT_EQ(RankGpu::nccl().kernels, kernels_per_launch);
  });
}

TEST_P(VendorRules, AGroupThatOnlySendsUsesNcclBetweenEachPair) {
  launch(4, [](Communicator& world) {
    const int me = world.rank();
    const FakeNccl& nccl = RankGpu::nccl();
    RankGpu::nccl().runs_kernels_in_turn = true;
    const Tensor outgoing = numbers(20'000, me);
    const std::array incoming{numbers(20'000, -1, 0), numbers(20'000, -1, 0)};
    const int next = (me + 1) % 3;
    const int last = (me + 2) % 3;
    for (int round = 0; round < 3 && me < 3; ++round) {  // Rank 3 takes no part.
      world.batch({Send{outgoing, next}, Send{outgoing, last}, Recv{incoming[0], next},
                   Recv{incoming[1], last}});
      EXPECT_TRUE(counts_from(incoming[0], next));
      EXPECT_TRUE(counts_from(incoming[1], last));
    }
    EXPECT_EQ(nccl.kernels, me < 3 ? 3 * 4 * kernels_per_launch : 0);
    EXPECT_EQ(nccl.communicators, me < 3 ? 2 : 0);
    world.barrier();
    warm_up(world);
    world.close();
    EXPECT_EQ(nccl.clean_closes, me < 3 ? 3 : 1);
  });
}

TEST_P(VendorRules, ARankStartsNcclWithOnlySoManyPeers) {
  launch(10, [](Communicator& world) {
    const Tensor data = numbers(20'000, world.rank());
    if (world.rank() == 0) {
      for (int peer = 1; peer < world.size(); ++peer) {
        world.send(data, peer);
        world.recv(data, peer);
      }
    } else {
      world.recv(data, 0);
      world.send(data, 0);
    }
    EXPECT_TRUE(counts_from(data, 0));
    EXPECT_EQ(RankGpu::nccl().communicators, world.rank() == 0 ? 8 : world.rank() < 9 ? 1 : 0);
    world.barrier();
  });
}

TEST_P(VendorRules, AGroupsFirstCallIsNotOvertakenByAnothers) {
  Latch called(1);
  launch(2, [&](Communicator& world) {
    world.set_timeout(10s);
    Communicator fresh = world.subgroup({0, 1});
    warm_up(world);
    RankGpu::nccl().runs_kernels_in_turn = true;
    const std::array data{numbers(1000, 0), numbers(1000, 0)};
    if (world.rank() == 0) {
      std::array requests{fresh.all_reduce_async(data[0]), world.all_reduce_async(data[1])};
      called.count_down();
      requests[1].wait();
      requests[0].wait();
    } else {
      called.wait();
      fresh.all_reduce(data[0]);
      world.all_reduce(data[1]);
    }
    EXPECT_TRUE(counts_from(data[0], 0, 2));
    EXPECT_TRUE(counts_from(data[1], 0, 2));
  });
}

TEST_P(VendorRules, AFailedGroupsCallHoldsUpNoOther) {
  launch(2, [](Communicator& world) {
    world.set_timeout(10s);
    Communicator fresh = world.subgroup({0, 1});
    warm_up(world);
    const std::array data{numbers(1000, 0), numbers(1000, 0)};
    Request doomed = world.rank() == 0 ? fresh.all_reduce_async(data[0]) : Request();
    world.barrier();
    Request sum = world.all_reduce_async(data[1]);
    fresh.abort();
    sum.wait();
    EXPECT_TRUE(counts_from(data[1], 0, 2));
  });
}

TEST_P(VendorRules, GroupsLaunchInTheOrderOfCallsAndNotOfWaits) {
  launch(2, [](Communicator& world) {
    world.set_timeout(20s);
    Communicator other = world.subgroup({0, 1});
    warm_up(world);
    warm_up(other);
    RankGpu::nccl().runs_kernels_in_turn = true;
    const std::array data{numbers(1000, 0), numbers(1000, 0)};
    for (int round = 0; round < 10; ++round) {
      std::array requests{world.all_reduce_async(data[0]), other.all_reduce_async(data[1])};
      requests.at(world.rank()).wait();
      requests.at(1 - world.rank()).wait();
    }
    EXPECT_TRUE(counts_from(data[0], 0, 1024));
    EXPECT_TRUE(counts_from(data[1], 0, 1024));
  });
}

TEST_P(VendorRules, ACallThatNcclIsStillConnectingCanBeAborted) {
  Latch aborted(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    if (world.rank() == 1) {
      aborted.wait();
      expect_error({ErrorCode::aborted}, [&] { world.barrier(); });
      return;
    }
    const int before = RankGpu::nccl().kernels;
    Request request = world.broadcast_async(numbers(large, 0), 0);
    EXPECT_FALSE(request.wait_for(30ms));
    EXPECT_EQ(RankGpu::nccl().kernels, before);
    world.abort();
    expect_error({ErrorCode::aborted}, [&] { request.wait_on(cuda::current_stream()); });
    aborted.count_down();
  });
}

TEST_P(VendorRules, ASlowAbortHoldsUpNeitherTheGroupNorItsError) {
  Latch failed(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    if (world.rank() == 1) {
      failed.wait();
      expect_error({ErrorCode::aborted}, [&] { world.barrier(); });
      return;
    }
    const Tensor data = numbers(large, 0);
    const cuda::StreamGuard guard{cuda::Stream()};
    Gate gate(cuda::current_stream());
    RankGpu::nccl().holds_aborts = true;
    Request request = world.all_reduce_async(data);
    world.abort();
    EXPECT_FALSE(request.is_completed()) << "a kernel that may write to its data is still queued";
    gate.open();
    expect_error({ErrorCode::aborted}, [&] { request.wait(); });
    EXPECT_EQ(RankGpu::nccl().aborts, 0);
    RankGpu::nccl().holds_aborts = false;
    world.close();
    EXPECT_EQ(RankGpu::nccl().aborts, 1);
    failed.count_down();
  });
}

TEST_P(CudaRules, ScratchIsKeptBetweenCallsButNotPastTheGroup) {
  launch(2, [](Communicator& world) {
    const Tensor column = numbers(2000, 0).view({-1, 2}).narrow(1, 0, 1);
    for (int step = 0; step < 3; ++step) {
      world.all_reduce(column);
      cuda::current_stream().synchronize();
    }
    EXPECT_EQ(RankGpu::cuda().scratch_mappings(), 1);
    world.close();
    EXPECT_EQ(RankGpu::cuda().idle_scratch_bytes(), 0U);
  });
}

TEST_P(CudaRules, AFrameworksCacheMakesWayForScratch) {
  launch(2, [](Communicator& world) {
    const Tensor column = numbers(2000, 0).view({-1, 2}).narrow(1, 0, 1);
    const Tensor own = numbers(1000, world.rank());
    const std::vector parts{numbers(1000, -1, 0), numbers(1000, -1, 0)};
    RankGpu::cuda().is_full = true;
    expect_error({ErrorCode::system, {}, {"out of memory"}}, [&] { world.all_reduce(column); });
    detail::set_gpu_cache_releaser([] { RankGpu::cuda().is_full = false; });
    world.all_reduce(column);
    EXPECT_TRUE(counts_from(column, 0, 4));
    RankGpu::cuda().is_full = true;
    world.all_gather(own, parts);
    EXPECT_TRUE(counts_from(parts[1], 1));
  });
}

TEST_P(CudaRules, OnlyTheGpuOfTheTensorsGetsAContext) {
  run_processes({.count = 2, .environment = {{"HOCKET_CHANNEL", GetParam()}}}, [](int rank) {
    FakeCuda cuda(2, 2 * rank);
    const FakeNccl nccl(cuda);
    Communicator world = init();
    const Device gpu("cuda:1");
    const Tensor data = Tensor::zeros({large, 2}, DType::int32, gpu);
    world.all_reduce(data.narrow(1, 0, 1));
    world.all_reduce(data, ReduceOp::bit_or);
    rank == 0 ? world.send(data, 1) : void(world.recv(data, 0));
    world.all_reduce(Tensor::sparse_coo(Tensor::zeros({1, 1}, DType::int64, gpu),
                                        Tensor::zeros({1}, DType::float32, gpu), {4}));
    Latch unaided(1);
    world.broadcast_async(data, 0).on_complete([&] { unaided.count_down(); });
    unaided.wait();
    world.close();
    EXPECT_EQ(cuda.contexts(), std::set{1});
    EXPECT_EQ(cuda::current_device(), Device("cuda:0"));
  });
}

TEST_P(CudaRules, CaptureIsRefusedAndTheGroupGoesOn) {
  launch(2, [](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    const Tensor sparse =
        Tensor::sparse_coo(Tensor::zeros({1, 1}, DType::int64, data.device()), numbers(1, 0), {4});
    const cuda::Stream stream;
    const cuda::StreamGuard guard(stream);
    Gate gate(stream);
    Request earlier = world.all_reduce_async(data.view({2, -1}).transpose(0, 1));
    RankGpu::cuda().capture(stream.native());
    const ExpectedError refusal{ErrorCode::unsupported, {}, {"CUDA graph"}};
    expect_error(refusal, [&] { world.all_reduce(data); });
    expect_error(refusal, [&] { world.all_reduce(data.view({-1, 2}).narrow(1, 0, 1)); });
    expect_error(refusal, [&] { world.all_reduce(sparse); });
    expect_error(refusal, [&] { world.send(data, 1 - world.rank()); });
    expect_error(refusal, [&] { earlier.wait_on(stream); });
    gate.open();
    earlier.wait();
    RankGpu::cuda().capture(nullptr);
    world.all_reduce(data);
    EXPECT_TRUE(counts_from(data, 0, 4));
  });
}

TEST_P(CudaRules, GroupsThatAreOpenAtExitCloseBeforeCudaShutsDown) {
  run_processes({.count = 2, .environment = {{"HOCKET_CHANNEL", GetParam()}}}, [](int rank) {
    // Never destroyed, as if the program had called exit(). CUDA starts after the group.
    static auto* const cuda = new FakeCuda(1, rank);
    [[maybe_unused]] static auto* const nccl = new FakeNccl(*cuda);
    static auto* const world = new Communicator(init());
    warm_up(*world);
    world->all_reduce_async(numbers(large, 0));
  });
}

TEST_P(CudaRules, AGroupOfOneKeepsItsDataOnTheGpuAndTheHostAhead) {
  launch(1, [](Communicator& world) {
    const Tensor data = numbers(large, 1);
    const Tensor out = numbers(large, -1, 0);
    const std::size_t before = RankGpu::cuda().transfers();
    Gate gate(cuda::current_stream());
    world.set_timeout(5s);
    world.all_reduce_async(data, ReduceOp::bit_and).wait_on(cuda::current_stream());
    world.all_gather_async(data, out).wait_on(cuda::current_stream());
    gate.open();
    world.barrier();
    EXPECT_EQ(RankGpu::cuda().transfers(), before);
    EXPECT_TRUE(counts_from(out, 1));
  });
}

TEST_P(VendorRules, AutoSaysWhyItStagesForWantOfNccl) {
  launch({.count = 2, .environment = {{"HOCKET_CHANNEL", "auto"}}}, [](Communicator& world) {
    RankGpu::nccl().hide();
    CapturedStderr warnings;
    warm_up(world);
    EXPECT_THAT(warnings.finish(), HasSubstr("the test has hidden it"));
  });
}

}  // namespace
}  // namespace hocket::test
