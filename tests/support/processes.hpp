#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>

namespace hocket::test {

using Environment = std::map<std::string, std::string>;

struct Processes {
  int count = 1;
  /// Set in every process. RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT are set first, and the
  /// variables of hocket and of launchers that the test inherited are removed.
  Environment environment{};
  /// The processes that should end by a signal, and which.
  std::map<int, int> signals{};
  /// Those that should exit with a status other than 0.
  std::map<int, int> statuses{};
  /// After this long every process is killed and the test fails.
  std::chrono::seconds limit{120};
};

/// Runs `body(rank)` in forked processes and waits for them. A failed expectation or an exception
/// in any of them fails the calling test. They die with it, whatever ends it.
void run_processes(const Processes& processes, const std::function<void(int)>& body);

/// A loopback port that the system will not hand to anyone else for the next minute.
int reserve_port();

}  // namespace hocket::test
