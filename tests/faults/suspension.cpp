// A job that is suspended for longer than its timeouts.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <thread>

#include "faults/drill.hpp"

namespace hocket::test {
namespace {

/// Rank 0 is stopped while it waits for rank 1, which comes only once rank 0 runs again.
void suspend_while_waiting(bool is_starting) {
  Shared<pid_t> waiter;
  const Environment timeouts{{"HOCKET_TIMEOUT", "5"}};
  run_processes({.count = 2, .environment = timeouts}, [&](int rank) {
    const auto interlude = [&] {
      if (rank == 0) {
        waiter->store(getpid());
        return;
      }
      wait_until([&] { return waiter->load() != 0; });
      std::this_thread::sleep_for(200ms);
      kill(waiter->load(), SIGSTOP);
      std::this_thread::sleep_for(5500ms);
      kill(waiter->load(), SIGCONT);
      std::this_thread::sleep_for(200ms);
    };
    if (is_starting) {
      interlude();
    }
    Communicator world = init();
    if (!is_starting) {
      interlude();
    }
    const Tensor sum = numbers(4, 1);
    world.all_reduce(sum);
    EXPECT_TRUE(counts_from(sum, 2, 2));
  });
}

TEST(Suspension, IsNoWaitingInACall) { suspend_while_waiting(false); }
TEST(Suspension, IsNoWaitingAtStartUp) { suspend_while_waiting(true); }

TEST(SharedBuffers, AreNotWrittenByAPeerThatResumesAfterAFailure) {
  run_processes({.count = 2}, [](int rank) {
    Communicator world = init();
    std::array<pid_t, 2> pids{};
    world.all_gather(getpid(), pids);
    for (int round = 0; round < 12; ++round) {
      Communicator group = world.split(0);
      const Tensor memory = group.shared_empty({1 << 20}, DType::int32);
      const std::span values(memory.data_ptr<int>(), memory.numel());
      std::jthread saboteur([&] {
        if (rank == 0) {
          std::this_thread::sleep_for(20ms);
          kill(pids[1], SIGSTOP);
          std::this_thread::sleep_for(10ms);
          group.abort();
        }
      });
      expect_error({ErrorCode::aborted}, [&] {
        for (;;) {
          group.all_reduce(memory);
        }
      });
      saboteur.join();
      std::ranges::fill(values, 7);
      kill(pids[1], SIGCONT);
      world.barrier();
      EXPECT_EQ(std::ranges::count(values, 7), memory.numel());
    }
  });
}

}  // namespace
}  // namespace hocket::test
