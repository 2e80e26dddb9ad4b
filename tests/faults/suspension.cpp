// A job that is suspended for longer than its timeouts.

#include <unistd.h>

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

}  // namespace
}  // namespace hocket::test
