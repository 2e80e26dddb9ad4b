#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "base/futex_event.hpp"
#include "engine/helper_pool.hpp"

namespace hocket::detail {

/// Keeps a group's async work moving while no caller is waiting for it, on a thread of the pool.
/// After work the thread naps for a while, so that a run of async calls, which are mostly finished
/// by their own `wait()`, pays for no wake-ups.
class Helper {
 public:
  /// Work that has stalled needs no thread until the group's wakeup is notified, or `until`.
  struct Rest {
    FutexEvent::Ticket ticket;
    TimePoint until;
  };
  /// Returns no rest if there is nothing left for a helper to do.
  using Work = std::function<std::optional<Rest>()>;

  Helper(std::shared_ptr<HelperPool> pool, FutexEvent& wakeup, Work work);

  /// Has the work run. `owner` is kept alive meanwhile. Throws if no thread can be had.
  void summon(const std::weak_ptr<void>& owner);
  /// Returns once the work has, and it never runs again. Once only.
  void dismiss() { pool_->withdraw(*this, true); }
  /// The same without waiting for that, which a callback cannot.
  void abandon() { pool_->withdraw(*this, false); }

  /// Whether the calling thread is this helper's.
  [[nodiscard]] bool is_calling() const { return id_ == std::this_thread::get_id(); }
  /// Whether the work should give up its thread. The wakeup is notified when this becomes true.
  [[nodiscard]] bool is_wanted_elsewhere() const { return pool_->is_short_of_threads(); }
  [[nodiscard]] int resting_groups() const { return pool_->resting(); }

 private:
  friend class HelperPool;

  std::optional<Rest> run();

  std::shared_ptr<HelperPool> pool_;
  FutexEvent& wakeup_;
  Work work_;
  std::atomic<bool> summoned_{false};
  std::atomic<bool> is_called_up_{false};  ///< It has a thread, or is in the queue for one.
  std::atomic<bool> dismissed_{false};
  FutexEvent napping_wakeup_;
  std::atomic<std::thread::id> id_;
};

}  // namespace hocket::detail
