#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>

#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {

/// Times a promise of promptness, across the processes forked later.
class Stopwatch {
 public:
  Stopwatch() { restart(); }

  void restart() { start_->store(std::chrono::steady_clock::now()); }
  [[nodiscard]] std::chrono::milliseconds elapsed() const;
  /// Allows HOCKET_TEST_SLACK more seconds (default 5) for a busy machine. That is still far less
  /// than the timeout, which is what a missed event would cost.
  [[nodiscard]] testing::AssertionResult is_within(std::chrono::milliseconds promise) const;

 private:
  Shared<std::chrono::steady_clock::time_point> start_;
};

/// A rank that a test kills or stops. The stopwatch runs from that moment.
class Victim : public Stopwatch {
 public:
  /// Kills the calling process.
  [[noreturn]] void die();
  /// Kills the calling process after `delay`, whatever it is doing then.
  void die_in(std::chrono::microseconds delay);
  /// Stops the calling process until another signals it.
  void freeze();

  void wait_until_frozen() const;
  void signal(int number) const;

 private:
  Shared<pid_t> frozen_;
};

/// Four ranks, of which these end by SIGKILL.
Processes four_losing(const std::vector<int>& victims);

/// For a rank that comes late to a failure. Its first barrier may still complete, since the others
/// entered theirs and their news may be on its way.
void two_barriers(Communicator& group);

/// Calls all_reduce, and checks each result, until it throws.
[[noreturn]] void reduce_for_ever(Communicator& group, std::int64_t count);

}  // namespace hocket::test
