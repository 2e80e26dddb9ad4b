#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/clock.hpp"
#include "base/thread.hpp"
#include "engine/data_channel.hpp"

namespace hocket::detail {

/// A mutex that its holder may keep while it spins, because it can tell when another thread wants
/// it. A plain mutex would be won back by the spinner every time.
class HandoffMutex {
 public:
  void lock() {
    if (!mutex_.try_lock()) {
      ++wanted_by_;
      mutex_.lock();
      --wanted_by_;
    }
  }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

  [[nodiscard]] bool is_wanted() const { return wanted_by_.load(std::memory_order_relaxed) > 0; }
  /// Lets a waiting thread go first, if there is one.
  void offer() {
    if (const int waiting = wanted_by_.load(std::memory_order_relaxed); waiting > 0) [[unlikely]] {
      mutex_.unlock();
      for (int turn = 0; turn < 1000 && wanted_by_ >= waiting; ++turn) {
        sched_yield();
      }
      lock();
    }
  }

 private:
  std::mutex mutex_;
  std::atomic<int> wanted_by_{0};
};

/// Unlocks for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(HandoffMutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { mutex_.lock(); }

 private:
  HandoffMutex& mutex_;
};

/// How a thread spends a stall: it spins, then yields, then sleeps.
struct Patience {
  static constexpr int brief_spins = 16;  ///< About as long as a switch to another process.

  int spins;
  Duration yields_for;

  [[nodiscard]] int spins_for(Idling idling) const {
    if (idling == Idling::spin) {
      return spins;
    }
    return idling == Idling::spin_briefly ? std::min(spins, brief_spins) : 0;
  }

  static Patience of_caller() { return {512, std::chrono::milliseconds(2)}; }
  /// The helper may share its core with the thread that it is meant to relieve.
  static Patience of_helper() { return {0, std::chrono::microseconds(100)}; }

  static constexpr Duration deepest_sleep = std::chrono::milliseconds(50);
  /// Wakeups end most sleeps. This bounds how late deadlines, and things that send none, are seen.
  /// A timer that is due before the kernel's next tick costs as much again as the sleep.
  static Duration longest_sleep(Duration stalled_for, bool needs_polling) {
    const Duration shortest = std::chrono::milliseconds(needs_polling ? 1 : 10);
    return std::clamp<Duration>(stalled_for / 8, shortest, deepest_sleep);
  }
};

}  // namespace hocket::detail
