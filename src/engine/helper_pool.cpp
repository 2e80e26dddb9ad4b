#include "engine/helper_pool.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "base/thread.hpp"
#include "engine/helper.hpp"

namespace hocket::detail {

namespace {

constexpr std::ptrdiff_t most_serving = 6;
/// Threads give way within a step, unless they are in the user's code.
constexpr Duration longest_standstill = std::chrono::milliseconds(100);
constexpr Duration longest_idleness = std::chrono::seconds(1);

// Looks are frequent while resting groups move. At length they take under 1% of a core.
constexpr Duration short_rest = std::chrono::seconds(1);  ///< As after work has only just stalled.
constexpr Duration least_between_looks = std::chrono::microseconds(200);
constexpr Duration usual_between_looks = std::chrono::milliseconds(10);
constexpr Duration between_looks_per_group = std::chrono::microseconds(25);

void sleep_unlocked(std::unique_lock<std::mutex>& lock, FutexEvent& wakeup, Duration limit) {
  const FutexEvent::Ticket ticket = wakeup.arm();
  lock.unlock();
  wakeup.sleep(ticket, limit);
  lock.lock();
}

}  // namespace

void HelperPool::enrol() {
  const Lock lock(mutex_);
  ++enrolled_;
}

void HelperPool::call_up(std::shared_ptr<Helper> helper) {
  const Lock lock(mutex_);
  if (helper->is_called_up_ || helper->dismissed_) {
    return;
  }
  keep_a_thread_idle();
  resting_.erase(helper.get());
  enqueue(std::move(helper));
  take_stock();
}

void HelperPool::withdraw(Helper& helper, bool waits) {
  Lock lock(mutex_);
  helper.dismissed_ = true;
  helper.napping_wakeup_.notify();
  resting_.erase(&helper);
  std::erase_if(queue_, [&](const auto& each) { return each.get() == &helper; });
  take_stock();
  const auto serves_it = [&](const auto& worker) { return worker->serving == &helper; };
  while (waits && std::ranges::any_of(workers_, serves_it)) {
    sleep_unlocked(lock, vacated_, longest_idleness);
  }
  if (--enrolled_ > 0) {
    return;
  }
  std::vector<std::thread> ending;
  for (const auto& worker : std::exchange(workers_, {})) {
    worker->is_dismissed = true;
    if (worker->serving != nullptr) {
      worker->thread.detach();  // In a callback that has closed its own group.
    } else {
      ending.push_back(std::move(worker->thread));
    }
  }
  idlers_wakeup_.notify();
  lock.unlock();
  for (std::thread& thread : ending) {
    thread.join();
  }
}

std::ptrdiff_t HelperPool::count_serving() const {
  return std::ranges::count_if(workers_, [](const auto& worker) {
    return worker->serving != nullptr && !worker->is_written_off;
  });
}

std::ptrdiff_t HelperPool::count_idle() const {
  return std::ranges::count(workers_, nullptr, &Worker::serving);
}

void HelperPool::keep_a_thread_idle() {
  if (count_idle() > 0) {
    return;
  }
  try {
    const auto worker = std::make_shared<Worker>();
    std::list<std::shared_ptr<Worker>> entry{worker};
    worker->thread = start_helper_thread(
        "hocket-async", [pool = shared_from_this(), worker] { pool->work(worker); });
    workers_.splice(workers_.end(), entry);
  } catch (const std::exception&) {
    if (workers_.empty()) {  // Otherwise those take turns.
      throw;
    }
  }
}

void HelperPool::enqueue(std::shared_ptr<Helper> helper) {
  if (queue_.empty()) {
    queue_moved_at_ = Clock::now();
  }
  queue_.push_back(std::move(helper));
  queue_.back()->summoned_ = true;
  queue_.back()->is_called_up_ = true;
}

void HelperPool::take_stock() {
  resting_count_ = static_cast<int>(resting_.size());
  const bool is_short =
      count_serving() + std::ssize(queue_) > most_serving || (has_charges() && count_idle() == 0);
  if (!is_short_of_threads_.exchange(is_short) && is_short) {
    for (const auto& worker : workers_) {
      if (worker->serving != nullptr) {
        worker->serving->wakeup_.notify();
      }
    }
  }
  if (!queue_.empty() && (count_serving() < most_serving || queue_.size() == 1)) {
    idlers_wakeup_.notify();
  }
}

void HelperPool::look_at_resting(TimePoint now) {
  looked_at_ = now;
  const Duration longest =
      std::max(usual_between_looks, between_looks_per_group * std::ssize(resting_));
  between_looks_ = std::clamp(between_looks_ * 3 / 2, least_between_looks, longest);
  for (auto each = resting_.begin(); each != resting_.end();) {
    auto& [helper, ticket, until] = each->second;
    const bool is_notified = helper->wakeup_.is_notified_since(ticket);
    if (is_notified) {
      between_looks_ = least_between_looks;
    }
    if (is_notified || now >= until) {
      enqueue(std::move(helper));
      each = resting_.erase(each);
    } else {
      ++each;
    }
  }
  take_stock();
}

void HelperPool::serve_next(Worker& worker, Lock& lock) {
  std::shared_ptr<Helper> helper = std::move(queue_.front());
  queue_.pop_front();
  queue_moved_at_ = Clock::now();
  worker.serving = helper.get();
  worker.is_written_off = false;
  if (has_charges()) {
    keep_a_thread_idle();
    idlers_wakeup_.notify();  // This thread may have been the only one to know of them.
  }
  take_stock();

  lock.unlock();
  const std::optional<Helper::Rest> rest = helper->run();
  lock.lock();

  worker.serving = nullptr;
  helper->is_called_up_ = false;
  if (helper->dismissed_) {
    vacated_.notify();
  } else if (helper->summoned_) {
    enqueue(std::move(helper));
  } else if (rest) {
    resting_[helper.get()] = {helper, rest->ticket, rest->until};
    if (rest->until - Clock::now() < short_rest) {
      between_looks_ = least_between_looks;
    }
  }
  take_stock();
}

void HelperPool::work(const std::shared_ptr<Worker>& self) {
  Lock lock(mutex_);
  for (TimePoint idle_since = Clock::now(); !self->is_dismissed;) {
    const TimePoint now = Clock::now();
    if (!resting_.empty() && now >= looked_at_ + between_looks_) {
      look_at_resting(now);
    }
    if (!queue_.empty() && now - queue_moved_at_ >= longest_standstill) {
      for (const auto& worker : workers_) {
        worker->is_written_off = true;
      }
    }
    if (!queue_.empty() && count_serving() < most_serving) {
      serve_next(*self, lock);
      idle_since = Clock::now();
    } else if (now - idle_since >= longest_idleness && (!has_charges() || count_idle() > 1)) {
      self->thread.detach();
      workers_.remove(self);
      idlers_wakeup_.notify();  // Another may have to take over the looking.
      return;
    } else {
      Duration pause = queue_.empty() ? longest_idleness : longest_standstill / 4;
      if (!resting_.empty()) {
        pause = std::min(pause, between_looks_);
      }
      sleep_unlocked(lock, idlers_wakeup_, pause);
    }
  }
}

}  // namespace hocket::detail
