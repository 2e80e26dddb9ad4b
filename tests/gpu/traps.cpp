// Work that a stream has queued behind a call never runs on what a failure left.

#include <csignal>

#include "doubles/fake_nccl.hpp"
#include "gpu/fixtures.hpp"
#include "gpu/seals.hpp"
#include "support/shared.hpp"
#include "tensor/gpu.hpp"

namespace hocket::test {
namespace {

using TrapRules = OnDoubles;
HOCKET_ON_CHANNELS(TrapRules, "nccl");

/// Queues an optimizer's step behind `request`, and expects the error instead of the step.
void expect_no_step(Request request, Latch& queued, const ExpectedError& expected) {
  const Shared<bool> has_stepped;
  const CapturedStderr warnings;
  request.wait_on(cuda::current_stream());
  try {
    RankGpu::cuda().enqueue(detail::handle_of(cuda::current_stream()), {[&] {
                              has_stepped->store(true);
                              return true;
                            }});
  } catch (const Error&) {
    EXPECT_TRUE(RankGpu::cuda().has_trapped());
  }
  queued.count_down();
  expect_error(expected, [&] { request.wait(); });
  expect_error({ErrorCode::system, {}, {"trapped"}}, [] { cuda::current_stream().synchronize(); });
  EXPECT_FALSE(has_stepped->load());
  EXPECT_NE(warnings.so_far().find("incomplete data"), std::string::npos);
}

TEST_P(TrapRules, ADeathStopsTheStreamThatWaits) {
  Latch queued(1);
  launch({.count = 2, .signals = {{1, SIGKILL}}}, [&](Communicator& world) {
    warm_up(world);
    if (world.rank() == 1) {
      queued.wait();
      raise(SIGKILL);
    }
    const Tensor column = numbers(large, 0).view({-1, 2}).narrow(1, 0, 1);
    expect_no_step(world.all_reduce_async(column), queued, {ErrorCode::peer_failed, {{1}}});
  });
}

TEST_P(TrapRules, SoDoesAPeersAbortThatTheHostHasNotHeardOf) {
  for (const bool is_message : {false, true}) {
    Latch queued(1);
    Latch trapped(1);
    launch(2, [&](Communicator& world) {
      warm_up(world);
      const Tensor data = numbers(large, 0);
      RankGpu::nccl().is_about_to_abort = world.rank() == 0;
      if (world.rank() == 0) {
        Request request = is_message ? world.send_async(data, 1) : world.all_reduce_async(data);
        trapped.wait();
        world.abort();
        return;
      }
      const std::jthread witness([&] {
        wait_until([] { return RankGpu::cuda().has_trapped(); });
        trapped.count_down();
      });
      expect_no_step(is_message ? world.recv_async(data, 0) : world.all_reduce_async(data), queued,
                     {ErrorCode::aborted, {{0}}});
    });
  }
}

TEST_P(TrapRules, SoDoCallsThatDifferThoughNcclFinishesThem) {
  Latch queued(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(1000, 0);
    const ExpectedError mismatch{ErrorCode::mismatch, {{0, 1}}, {"sum", "max"}};
    if (world.rank() == 0) {
      expect_no_step(world.all_reduce_async(data), queued, mismatch);
    } else {
      queued.wait();
      expect_error(mismatch, [&] { world.all_reduce(data, ReduceOp::max); });
    }
  });
}

TEST(SealRules, StampsAddUpOnlyForCallsThatMatch) {
  // Rank 0 of two gathers 5 elements from each.
  const auto adds_up = [](std::uint64_t other_digest, std::size_t other_count) {
    detail::Call call{.signature = {.verb = detail::Verb::gather},
                      .input = {{nullptr, 5}},
                      .output = {{nullptr, 5}},
                      .sequence = 1,
                      .digest = 7};
    const detail::Seal root = detail::seal_of(call, 0, 2);
    call.digest = other_digest;
    call.input.first.count = other_count;
    return root.stamp + detail::seal_of(call, 1, 2).stamp == root.expected;
  };
  EXPECT_TRUE(adds_up(7, 5));
  EXPECT_FALSE(adds_up(8, 5));
  EXPECT_FALSE(adds_up(7, 4));
}

}  // namespace
}  // namespace hocket::test
