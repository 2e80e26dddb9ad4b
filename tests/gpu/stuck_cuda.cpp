// A query of CUDA may block until a kernel ends that only an abort would end.

#include <csignal>
#include <thread>

#include "doubles/fake_nccl.hpp"
#include "gpu/fixtures.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using StuckCudaRules = OnDoubles;
HOCKET_ON_CHANNELS(StuckCudaRules, "nccl");

/// Both ranks make a call whose kernel cannot end, and rank 0's queries block behind it. Then each
/// does what it is to do `meanwhile`.
void get_stuck(Communicator& world, Latch& stuck, const ExpectedError& expected,
               const std::function<void()>& meanwhile) {
  const Tensor data = numbers(large, 0);
  Request request;
  if (world.rank() == 1) {
    RankGpu::nccl().holds_kernels = true;
    request = world.all_reduce_async(data);
  } else {
    RankGpu::cuda().blocks_queries = true;
  }
  const std::jthread other([&] {
    if (world.rank() == 0) {
      wait_until([] { return RankGpu::cuda().blocked_queries > 0; });
      stuck.count_down();
    }
    stuck.wait();
    meanwhile();
  });
  expect_error(expected,
               [&] { world.rank() == 0 ? world.all_reduce(data) : void(request.wait()); });
}

TEST_P(StuckCudaRules, ADeathIsStillReported) {
  Latch stuck(1);
  launch({.count = 2, .signals = {{1, SIGKILL}}}, [&](Communicator& world) {
    warm_up(world);
    get_stuck(world, stuck, {ErrorCode::peer_failed, {{1}}}, [&] {
      if (world.rank() == 1) {
        raise(SIGKILL);
      }
    });
  });
}

TEST_P(StuckCudaRules, AnAbortAtEitherEndStillEndsTheCall) {
  for (const int aborter : {0, 1}) {
    Latch stuck(1);
    launch(2, [&](Communicator& world) {
      warm_up(world);
      get_stuck(world, stuck, {ErrorCode::aborted, {{aborter}}}, [&] {
        if (world.rank() == aborter) {
          world.abort();
        }
      });
    });
  }
}

TEST_P(StuckCudaRules, TheTimeoutStillApplies) {
  Latch stuck(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    world.set_timeout(world.rank() == 0 ? 2s : 100s);
    get_stuck(world, stuck, {ErrorCode::timeout}, [] {});
  });
}

}  // namespace
}  // namespace hocket::test
