#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "base/futex_event.hpp"

namespace hocket::detail {

/// The thread that keeps async work moving while no caller is waiting for it. It starts on need.
/// After work it naps for a while, so that a run of async calls, which are mostly finished by their
/// own `wait()`, pays for no wake-ups. Then it parks, and at last it ends.
class Helper {
 public:
  /// `work` runs on the thread whenever it has been summoned. `owner` is kept alive meanwhile.
  /// One thread at a time may call this.
  void summon(const std::weak_ptr<void>& owner, const std::function<void()>& work);
  /// Ends the thread once `work` returns. Final.
  void dismiss();
  /// The same without waiting for that, which a callback cannot.
  void abandon();
  /// Whether the calling thread is this helper's.
  [[nodiscard]] bool is_calling() const { return id_ == std::this_thread::get_id(); }

 private:
  void run(const std::function<void()>& work);

  std::thread thread_;
  FutexEvent parking_wakeup_;
  std::atomic<bool> summoned_{false};
  std::atomic<bool> has_retired_{true};
  std::atomic<bool> dismissed_{false};
  FutexEvent napping_wakeup_;
  std::atomic<std::thread::id> id_;
};

}  // namespace hocket::detail
