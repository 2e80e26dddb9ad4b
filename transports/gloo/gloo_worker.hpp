#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "base/futex_event.hpp"

namespace hocket::detail {

/// The thread on which Gloo blocks, so that the engine never does. It takes no signals, and
/// neither does the thread that Gloo starts from it.
class GlooWorker {
 public:
  using Task = std::function<void()>;
  static constexpr int nobody = -1;

  /// `wakeup` is notified when a task ends. `last` runs on the thread once it has been stopped.
  GlooWorker(FutexEvent& wakeup, Task last) : wakeup_(wakeup), last_(std::move(last)) {}
  GlooWorker(const GlooWorker&) = delete;
  ~GlooWorker() { join(); }

  // For the channel.
  /// One at a time.
  void start(Task task);
  [[nodiscard]] bool is_busy() const { return busy_.load(std::memory_order_acquire); }
  /// What a task threw. Only while not busy.
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }
  /// The rank that a task waits for, or last did.
  [[nodiscard]] int awaited() const { return awaited_; }
  /// Whether a wait has ended since the last time of asking.
  bool take_progress() { return progressed_.exchange(false, std::memory_order_relaxed); }
  /// Returns once no task runs. None will again.
  void stop();
  void join();

  // For tasks.
  /// Runs `wait`, which blocks on `peer`, and throws if the worker is stopped. `interrupt` is
  /// called from another thread to end the wait, perhaps just before it begins.
  void await(int peer, const Task& wait, const Task& interrupt);

 private:
  void serve();
  void set_interrupt(const Task* interrupt);

  FutexEvent& wakeup_;
  Task last_;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Task task_;
  const Task* interrupt_ = nullptr;
  bool stopped_ = false;

  std::atomic<bool> busy_ = false;
  std::atomic<bool> progressed_ = false;
  std::atomic<int> awaited_ = nobody;
  std::optional<std::string> failure_;
};

}  // namespace hocket::detail
