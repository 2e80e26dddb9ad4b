#include "engine/helper.hpp"

#include "base/thread.hpp"

namespace hocket::detail {

namespace {

constexpr Duration nap = std::chrono::milliseconds(1);
constexpr int naps_before_parking = 20;
constexpr Duration parking = std::chrono::seconds(1);

}  // namespace

void Helper::summon(const std::weak_ptr<void>& owner, const std::function<void()>& work) {
  summoned_.store(true, std::memory_order_relaxed);
  parking_wakeup_.notify();
  if ((has_retired_ && has_retired_.exchange(false)) || !thread_.joinable()) [[unlikely]] {
    if (thread_.joinable()) {
      thread_.join();
    }
    thread_ = start_helper_thread("hocket-async", [this, kept = owner.lock(), work] {
      // A summons that comes just as it retires is either seen here, or starts the next thread.
      do {
        run(work);
        has_retired_ = true;
      } while (summoned_ && !dismissed_ && has_retired_.exchange(false));
    });
  }
}

void Helper::run(const std::function<void()>& work) {
  id_ = std::this_thread::get_id();
  for (int idle_naps = 0; idle_naps <= naps_before_parking || summoned_; ++idle_naps) {
    if (summoned_.exchange(false)) {
      work();
      idle_naps = 0;
    }
    const bool parks = idle_naps >= naps_before_parking;
    FutexEvent& wakeup = parks ? parking_wakeup_ : napping_wakeup_;
    const FutexEvent::Ticket ticket = wakeup.arm();
    if (dismissed_) {
      break;
    }
    if (!parks || !summoned_) {
      wakeup.sleep(ticket, parks ? parking : nap);
    }
  }
  id_ = std::thread::id();
}

void Helper::dismiss() {
  dismissed_ = true;
  parking_wakeup_.notify();
  napping_wakeup_.notify();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void Helper::abandon() {
  if (thread_.joinable()) {
    thread_.detach();
  }
  dismiss();
}

}  // namespace hocket::detail
