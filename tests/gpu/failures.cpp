// Failures with CUDA tensors are named as on the CPU. These run on a real GPU too.

#include <csignal>

#include "doubles/gate.hpp"
#include "gpu/fixtures.hpp"
#include "support/checker.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Failures);

/// Fails unless `call`, or the barrier after it, ends in a mismatch.
void expect_mismatch(Communicator& world, const std::vector<std::string>& words,
                     const std::function<void(Communicator&)>& call) {
  Communicator group = world.split(0);
  warm_up(group);
  expect_error({ErrorCode::mismatch, {{0, 1}}, words}, [&] {
    call(group);
    group.barrier();
  });
}

TEST_P(Failures, CollectivesThatDifferAreAMismatch) {
  launch(2, [](Communicator& world) {
    const bool is_odd = world.rank() == 1;
    const Tensor data = numbers(large, 0);
    const Tensor out = numbers(large, 0);
    expect_mismatch(world, {"int32 x 300000 on a GPU", "int32 x 299998"}, [&](auto& group) {
      group.all_reduce(data.narrow(0, 0, is_odd ? large - 2 : large));
    });
    expect_mismatch(world, {"int32 x 0 ", "int32 x 4 "},
                    [&](auto& group) { group.all_reduce(data.narrow(0, 0, is_odd ? 0 : 4)); });
    expect_mismatch(world, {"sum", "max"}, [&](auto& group) {
      group.all_reduce(data, is_odd ? ReduceOp::max : ReduceOp::sum);
    });
    expect_mismatch(world, {"root 0", "root 1"},
                    [&](auto& group) { group.broadcast(data, group.rank()); });
    expect_mismatch(world, {"on a GPU", "x 300000, sum"},
                    [&](auto& group) { group.all_reduce(is_odd ? data.to({}) : data); });
    expect_mismatch(world, {"how much rank 1 sends to rank 0"}, [&](auto& group) {
      group.gather(data.narrow(0, 0, is_odd ? 7 : 5), out.narrow(0, 0, 10), 0);
    });
  });
}

TEST_P(Failures, AReceiveThatDiffersIsAMismatchAndIsNotWritten) {
  launch(2, [](Communicator& world) {
    const Tensor data = numbers(large, world.rank());
    const auto pass = [&](const Tensor& out) {
      return [&, out](Communicator& group) {
        group.rank() == 0 ? group.send(data, 1) : void(group.recv(out, 0));
      };
    };
    expect_mismatch(world, {"1200000 bytes", "400 bytes"}, pass(data.narrow(0, 0, 100)));
    expect_mismatch(world, {"on a GPU"}, pass(data.to({})));
    EXPECT_TRUE(counts_from(data, world.rank()));
  });
}

TEST_P(Failures, ADeadRankIsNamedAndTheRestShrink) {
  Latch started(2);
  launch({.count = 3, .signals = {{0, SIGKILL}}}, [&](Communicator& world) {
    warm_up(world);
    if (world.rank() == 0) {
      started.wait();
      raise(SIGKILL);
    }
    const Tensor data = numbers(large, 0);
    const Tensor out = numbers(large, 0);
    std::array requests{world.all_reduce_async(data), world.recv_async(out, 0)};
    started.count_down();
    for (Request& request : requests) {
      expect_error({ErrorCode::peer_failed, {{0}}}, [&] { request.wait(); });
    }
    Communicator survivors = world.shrink();
    ASSERT_EQ(survivors.size(), 2);
    Checker(survivors).check_small_and_large();
  });
}

TEST_P(Failures, ALateRankIsNamedAtTheTimeout) {
  Latch reported(2);
  launch(3, [&](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    if (world.rank() == 1) {
      reported.wait();
    }
    world.set_timeout(1s);
    expect_error({ErrorCode::timeout, {{1}}, {"is late"}}, [&] { world.all_reduce(data); });
    reported.count_down();
  });
}

TEST_P(Failures, ARankWhoseStreamIsStuckIsNamedAtTheTimeout) {
  Latch reported(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    const cuda::Stream stream;
    const cuda::StreamGuard guard(stream);
    Gate gate(stream);
    const std::jthread opener([&] {
      if (world.rank() == 1) {
        reported.wait();
      }
      gate.open();
    });
    world.set_timeout(world.rank() == 1 ? 1s : 60s);
    expect_error({ErrorCode::timeout, {{1}}}, [&] { world.all_reduce(data); });
    reported.count_down();
  });
}

TEST_P(Failures, AbortEndsPendingWorkWithoutThePeerAndLeavesTheGpuIdle) {
  Latch aborted(1);
  launch(2, [&](Communicator& world) {
    warm_up(world);
    const Tensor data = numbers(large, 0);
    if (world.rank() == 1) {
      aborted.wait();
      expect_error({ErrorCode::aborted, {{0}}}, [&] { world.all_reduce(data); });
      return;
    }
    const Tensor message = numbers(large, 0);
    std::array requests{world.all_reduce_async(data), world.send_async(message, 1)};
    EXPECT_FALSE(requests[0].wait_for(30ms));
    world.abort();
    for (Request& request : requests) {
      expect_error({ErrorCode::aborted}, [&] { request.wait_on(cuda::current_stream()); });
    }
    (void)numbers(1, 0);  // Freeing this waits for the whole GPU.
    aborted.count_down();
  });
}

TEST_P(Failures, ClosingTakesBackAReceiveThatNothingMatched) {
  Latch closed(1);
  launch(2, [&](Communicator& world) {
    if (world.rank() == 1) {
      closed.wait();
      return;
    }
    const Tensor matrix = numbers(8, 0).view({4, 2});
    Request request = world.recv_async(matrix.narrow(1, 0, 1), 1);
    world.close();
    closed.count_down();
    expect_error({ErrorCode::aborted, {}, {"closed"}}, [&] { request.wait(); });
    EXPECT_TRUE(counts_from(matrix, 0));
  });
}

}  // namespace
}  // namespace hocket::test
