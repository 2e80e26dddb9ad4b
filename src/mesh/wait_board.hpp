#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/clock.hpp"
#include "mesh/messages.hpp"

namespace hocket::detail {

/// What this process is blocked in, and what other processes have said of themselves. It lets the
/// network thread answer for all groups without asking any. Thread-safe.
class WaitBoard {
 public:
  /// Replaces what that group had published.
  void publish(GroupId group, std::vector<Wait> waits);
  [[nodiscard]] std::vector<Wait> own();

  void hear(int process, std::vector<Wait> waits);
  /// Empty unless that process has answered since `since`.
  [[nodiscard]] std::optional<std::vector<Wait>> of(int process, TimePoint since);

  struct Totals {
    Duration waited{};
    Duration of{};

    /// In thousandths. Threads that wait side by side may add up to more than all the time.
    [[nodiscard]] int share() const {
      return static_cast<int>(
          std::min<Duration::rep>(waited / std::max(of / 1000, Duration(1)), 1000));
    }
  };
  /// A thread of the program's has had nothing to do between these times.
  void note_wait(TimePoint from, TimePoint until);
  [[nodiscard]] Totals totals();
  /// Over the last 10 to 20 seconds, or since there was last any waiting.
  [[nodiscard]] Totals recent_totals();

 private:
  struct Mark {
    TimePoint at = Clock::now();
    Duration waited{};
  };
  struct Entry {
    TimePoint at;
    std::vector<Wait> waits;
  };

  std::mutex mutex_;
  std::unordered_map<GroupId, std::vector<Wait>> own_;
  std::unordered_map<int, Entry> heard_;
  Duration waited_{};
  Mark start_;
  std::array<Mark, 2> recent_{start_, start_};  ///< The older first.
};

}  // namespace hocket::detail
