#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/clock.hpp"
#include "base/futex_event.hpp"

namespace hocket::detail {

class Helper;

/// The threads on which the helpers of a job's groups run. They start on need, and end after an
/// idle second or with the last group. Thread-safe.
///
/// A few groups keep a thread each, which sleeps on that group's wakeup. Once more want one, those
/// that have stalled rest without. No thread can sleep on thousands of futexes, so an idle one
/// looks at theirs from time to time.
class HelperPool : public std::enable_shared_from_this<HelperPool> {
 public:
  void enrol();
  /// Throws if there is no thread and none can be started.
  void call_up(std::shared_ptr<Helper> helper);
  void withdraw(Helper& helper, bool waits);

  [[nodiscard]] bool is_short_of_threads() const { return is_short_of_threads_; }
  [[nodiscard]] int resting() const { return resting_count_; }

 private:
  struct Worker {
    std::thread thread;
    Helper* serving = nullptr;
    bool is_written_off = false;  ///< It seems stuck in a callback, so it does not count.
    bool is_dismissed = false;
  };
  struct Resting {
    std::shared_ptr<Helper> helper;
    FutexEvent::Ticket ticket;
    TimePoint until;
  };
  using Lock = std::unique_lock<std::mutex>;

  void work(const std::shared_ptr<Worker>& self);
  void serve_next(Worker& worker, Lock& lock);
  void enqueue(std::shared_ptr<Helper> helper);
  void look_at_resting(TimePoint now);
  /// For after any change to the queue or to who serves.
  void take_stock();
  void keep_a_thread_idle();
  [[nodiscard]] std::ptrdiff_t count_serving() const;
  [[nodiscard]] std::ptrdiff_t count_idle() const;
  [[nodiscard]] bool has_charges() const { return !queue_.empty() || !resting_.empty(); }

  std::mutex mutex_;
  int enrolled_ = 0;
  std::list<std::shared_ptr<Worker>> workers_;
  std::deque<std::shared_ptr<Helper>> queue_;
  TimePoint queue_moved_at_;
  std::unordered_map<const Helper*, Resting> resting_;
  Duration between_looks_{};
  TimePoint looked_at_;
  FutexEvent idlers_wakeup_;
  FutexEvent vacated_;
  std::atomic<bool> is_short_of_threads_{false};
  std::atomic<int> resting_count_{0};
};

}  // namespace hocket::detail
