#include "engine/helper.hpp"

#include <utility>

namespace hocket::detail {

Helper::Helper(std::shared_ptr<HelperPool> pool, FutexEvent& wakeup, Work work)
    : pool_(std::move(pool)), wakeup_(wakeup), work_(std::move(work)) {
  pool_->enrol();
}

void Helper::summon(const std::weak_ptr<void>& owner) {
  // A thread that is just leaving either sees the first, or has cleared the second.
  summoned_ = true;
  if (!is_called_up_) [[unlikely]] {
    pool_->call_up({owner.lock(), this});
  }
}

std::optional<Helper::Rest> Helper::run() {
  constexpr Duration nap = std::chrono::milliseconds(1);
  constexpr int most_naps = 20;
  id_ = std::this_thread::get_id();
  std::optional<Rest> rest;
  for (int naps = 0; naps < most_naps; ++naps) {
    if (summoned_.exchange(false)) {
      rest = work_();
      naps = 0;
    }
    const FutexEvent::Ticket ticket = napping_wakeup_.arm();
    if (rest || dismissed_ || is_wanted_elsewhere()) {
      break;
    }
    napping_wakeup_.sleep(ticket, nap);
  }
  id_ = std::thread::id();
  return rest;
}

}  // namespace hocket::detail
