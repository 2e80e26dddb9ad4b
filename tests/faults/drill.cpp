#include "faults/drill.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <thread>

namespace hocket::test {

std::chrono::milliseconds Stopwatch::elapsed() const {
  const auto start = start_->load();
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
}

testing::AssertionResult Stopwatch::is_within(std::chrono::milliseconds promise) const {
  const std::chrono::seconds slack(test_number("HOCKET_TEST_SLACK", 5));
  const std::chrono::milliseconds taken = elapsed();
  if (taken <= promise + slack) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it took " << taken.count() << " ms";
}

void Victim::die() {
  restart();
  kill(getpid(), SIGKILL);
  std::abort();
}

void Victim::die_in(std::chrono::microseconds delay) {
  std::thread([this, delay] {
    std::this_thread::sleep_for(delay);
    die();
  }).detach();
}

void Victim::freeze() {
  restart();
  frozen_->store(getpid());
  raise(SIGSTOP);
}

void Victim::wait_until_frozen() const {
  wait_until([this] {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(frozen_->load()) + "/stat"), status);
    return status.find(") T ") != std::string::npos;
  });
}

void Victim::signal(int number) const {
  wait_until_frozen();
  kill(frozen_->load(), number);
}

Processes four_losing(const std::vector<int>& victims) {
  Processes processes{.count = 4};
  for (const int victim : victims) {
    processes.signals[victim] = SIGKILL;
  }
  return processes;
}

void two_barriers(Communicator& group) {
  group.barrier();
  group.barrier();
}

void reduce_for_ever(Communicator& group, std::int64_t count) {
  for (int step = 0;; ++step) {
    const Tensor data = numbers(count, step % 1000);
    group.all_reduce(data);
    EXPECT_TRUE(counts_from(data, step % 1000 * group.size(), group.size()));
  }
}

}  // namespace hocket::test
