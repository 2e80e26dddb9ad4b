#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.hpp"

namespace hocket::detail {

/// Wakes sleeping threads, of other processes too if it lies in shared memory (which
/// `std::atomic::wait` cannot). Notifying costs no system call unless somebody sleeps.
///
/// The sleeper arms, looks for work once more, then sleeps. The waker publishes work, then
/// notifies. Each has a full fence between its two steps, so at least one sees what the other did.
class FutexEvent {
 public:
  using Ticket = std::uint32_t;

  Ticket arm() {
    const Ticket ticket = word_.fetch_or(armed) | armed;
    fence();
    return ticket;
  }
  /// Returns when notified since `arm`, after `limit`, or on a signal.
  void sleep(Ticket ticket, Duration limit);

  /// Sleeps until `is_ready()`, and says whether that came before the deadline.
  bool await(TimePoint deadline, const auto& is_ready) {
    while (true) {
      const Ticket ticket = arm();
      const Duration left = deadline - Clock::now();
      if (const bool ready = is_ready(); ready || left <= Duration::zero()) {
        return ready;
      }
      sleep(ticket, left);
    }
  }

  /// For one who looks from time to time instead of sleeping.
  [[nodiscard]] bool is_notified_since(Ticket ticket) const { return word_ != ticket; }

  void notify() {
    fence();
    notify_after_fence();
  }
  /// For notifying several behind one `fence`.
  void notify_after_fence() {
    if ((word_.load(std::memory_order_relaxed) & armed) != 0) [[unlikely]] {
      wake_sleepers();
    }
  }
  static void fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

 private:
  static constexpr std::uint32_t armed = 1;

  void wake_sleepers();

  std::atomic<std::uint32_t> word_{0};  ///< Twice the number of wakings, plus `armed`.
};

}  // namespace hocket::detail
