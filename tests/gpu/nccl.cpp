// What goes to NCCL and what does not, as its double sees it.

#include <fstream>

#include "doubles/fake_nccl.hpp"
#include "doubles/gate.hpp"
#include "gpu/fixtures.hpp"
#include "support/checker.hpp"
#include "support/scratch_folder.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using Nccl = OnDoubles;
HOCKET_ON_CHANNELS(Nccl, "nccl", "auto");

using NcclChoice = OnDoubles;
HOCKET_ON_CHANNELS(NcclChoice, "auto");

/// How often a correct call goes to NCCL.
int launches_for(Checker& checker, const Case& call) {
  const int before = RankGpu::nccl().kernels;
  checker.check(call);
  return (RankGpu::nccl().kernels - before) / kernels_per_launch;
}

TEST_P(Nccl, CarriesWhatItGetsRightAndTheRestIsStaged) {
  launch(2, [](Communicator& world) {
    Checker checker(world);
    for (const Verb verb : all_verbs) {
      const int expected = verb == Verb::shift ? 2 : 1;
      EXPECT_EQ(launches_for(checker, {.verb = verb, .count = 20'000}), expected);
      EXPECT_EQ(launches_for(checker, {.verb = verb, .count = 20'000, .dtype = DType::complex64}),
                verb <= Verb::reduce_scatter ? 0 : expected);
    }
    EXPECT_EQ(launches_for(checker, {.dtype = DType::bfloat16, .op = ReduceOp::avg}), 1);
    EXPECT_EQ(launches_for(checker, {.dtype = DType::int64, .op = ReduceOp::max}), 1);
    EXPECT_EQ(launches_for(checker, {.op = ReduceOp::max}), 0);
    EXPECT_EQ(launches_for(checker, {.dtype = DType::int16}), 0);
    EXPECT_EQ(launches_for(checker, {.dtype = DType::boolean}), 0);
    EXPECT_EQ(launches_for(checker, {.dtype = DType::int32, .op = ReduceOp::avg}), 0);
    EXPECT_EQ(launches_for(checker, {.dtype = DType::int32, .op = ReduceOp::bit_or}), 0);
    EXPECT_EQ(launches_for(checker, {.verb = Verb::shift, .count = 100}), 0);
    world.close();
    EXPECT_EQ(RankGpu::nccl().clean_closes, 1);
    EXPECT_EQ(RankGpu::nccl().aborts, 0);
  });
}

TEST_P(Nccl, TheHostRunsAheadOfTheGpuAndOfItsPeers) {
  Latch queued(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    const Tensor seen = numbers(large, -1, 0);
    const cuda::Stream stream;
    const cuda::StreamGuard guard(stream);
    if (world.rank() == 1) {
      queued.wait();
    }
    Gate gate(stream);
    for (int call = 0; call < 5; ++call) {
      world.all_reduce_async(data).wait_on(stream);
    }
    seen.copy_(data);
    EXPECT_FALSE(stream.is_completed());
    queued.count_down();
    gate.open();
    EXPECT_TRUE(counts_from(seen, 0, 32));
  });
}

TEST_P(Nccl, ItsOwnErrorReachesEveryRank) {
  launch(3, [](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    if (world.rank() == 2) {
      RankGpu::nccl().next_error = ncclSystemError;
    }
    expect_error({ErrorCode::system, {{2}}, {"NCCL reports", "the network broke"}},
                 [&] { world.all_reduce(data); });
  });
}

TEST_P(Nccl, AbortEndsAMessageThatIsUnderWay) {
  Latch aborted(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    const int before = RankGpu::nccl().kernels;
    RankGpu::nccl().is_about_to_abort = true;  // Neither kernel can end.
    if (world.rank() == 1) {
      Request request = world.send_async(data, 0);
      aborted.wait();
      expect_error({ErrorCode::aborted}, [&] { request.wait(); });
      return;
    }
    Request request = world.recv_async(data, 1);
    wait_until([&] { return RankGpu::nccl().kernels > before; });
    world.abort();
    aborted.count_down();
    expect_error({ErrorCode::aborted}, [&] { request.wait(); });
    world.close();
    EXPECT_EQ(RankGpu::nccl().aborts, 1);
  });
}

TEST_P(NcclChoice, AutoStagesIfOneRankLacksIt) {
  launch(3, [](Communicator& world) {
    if (world.rank() == 1) {
      RankGpu::nccl().hide();
    }
    Checker checker(world);
    EXPECT_EQ(launches_for(checker, {.count = 20'000}), 0);
    EXPECT_EQ(launches_for(checker, {.verb = Verb::shift, .count = 20'000}), 0);
  });
}

/// Runs `body` with doubles whose ranks all have the same GPU.
void sharing_a_gpu(const char* channel, const std::function<void(Communicator&, FakeNccl&)>& body) {
  run_processes({.count = 2, .environment = {{"HOCKET_CHANNEL", channel}}}, [&](int) {
    FakeCuda cuda(1);
    FakeNccl nccl(cuda);
    Communicator world = init();
    body(world, nccl);
  });
}

TEST_P(NcclChoice, AutoStagesIfRanksShareAGpuAndShmAlways) {
  const auto expect_staging = [](Communicator& world, const FakeNccl& nccl) {
    Checker(world).check_small_and_large();
    EXPECT_EQ(nccl.communicators, 0);
  };
  sharing_a_gpu("auto", expect_staging);
  launch({.count = 2, .environment = {{"HOCKET_CHANNEL", "shm"}}},
         [&](Communicator& world) { expect_staging(world, RankGpu::nccl()); });
}

TEST_P(NcclChoice, ItIsNotUsedWhereItHasBeenToldToBlock) {
  const ScratchFolder home;
  std::ofstream(home.path() / ".nccl.conf") << "NCCL_DEBUG=WARN\nNCCL_COMM_BLOCKING=1\n";
  const std::string file = home.path() / ".nccl.conf";
  for (const Environment& setting :
       {Environment{{"NCCL_COMM_BLOCKING", "1"}}, Environment{{"NCCL_CONF_FILE", file}},
        Environment{{"HOME", home.path()}}}) {
    launch({.count = 2, .environment = setting}, [](Communicator& world) {
      CapturedStderr warnings;
      warm_up(world);
      EXPECT_NE(warnings.finish().find("NCCL_COMM_BLOCKING is 1"), std::string::npos);
      EXPECT_EQ(RankGpu::nccl().communicators, 0);
      expect_error({ErrorCode::unsupported, {}, {"NCCL_COMM_BLOCKING is 1"}},
                   [] { (void)init({.channel = "nccl"}); });
    });
  }
  launch({.count = 2, .environment = {{"NCCL_CONF_FILE", file}, {"NCCL_COMM_BLOCKING", "0"}}},
         [](Communicator& world) {
           warm_up(world);
           EXPECT_EQ(RankGpu::nccl().communicators, 1);
         });
}

TEST_P(NcclChoice, AskedForByNameItIsNeverDroppedInSilence) {
  sharing_a_gpu("nccl", [](Communicator& world, FakeNccl&) {
    expect_error({ErrorCode::system, {}, {"NCCL reports", "invalid usage"}},
                 [&] { world.all_reduce(numbers(1, 0)); });
  });
  spawn({.environment = {{"HOCKET_CHANNEL", "nccl"}}}, [](int) {
    RankGpu::nccl().hide();
    expect_error({ErrorCode::unsupported, {}, {"NCCL cannot be used", "hidden"}},
                 [] { (void)init(); });
  });
}

using NcclBetweenHosts = OnDoubles;
HOCKET_ON_CHANNELS(NcclBetweenHosts, "auto");

TEST_P(NcclBetweenHosts, IsPassedOverWithAWordUnlessNothingIsToBeEncrypted) {
  const Hosts hosts(2);
  if (!hosts) {
    return skip_without("network namespaces");
  }
  for (const std::string setting : {"", "0"}) {
    spawn({.count = 2,
           .environment = {{"MASTER_ADDR", Hosts::address(0)}, {"HOCKET_ENCRYPT", setting}}},
          [&](int rank) {
            hosts.enter(rank);
            CapturedStderr captured;
            Communicator world = init();
            warm_up(world);
            EXPECT_EQ(RankGpu::nccl().kernels > 0, !setting.empty());
            EXPECT_EQ(captured.finish().find("HOCKET_ENCRYPT=0") != std::string::npos,
                      setting.empty());
          });
  }
}

}  // namespace
}  // namespace hocket::test
