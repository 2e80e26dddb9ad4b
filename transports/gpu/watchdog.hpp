#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "failure/monitor.hpp"
#include "gpu/gpu_queue.hpp"
#include "gpu/janitor.hpp"

namespace hocket::detail {

/// Ends a group's cliques: when the engine says so, or when the engine is itself stuck.
///
/// Any call to CUDA, even a query, can block until a kernel ends that only an abort would end. So
/// this has a thread that never calls CUDA. It aborts once the engine has been away from unfinished
/// kernels for the timeout, or for a second if the group is known to be failing.
class Watchdog {
 public:
  /// The queue must have its seals. Both must outlive `end`.
  Watchdog(const GpuQueue& queue, Monitor& monitor);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { stop(); }

  void watch(const std::shared_ptr<Clique>& clique);
  /// The engine calls this at each of its steps.
  void reassure();
  /// Whether it has aborted by itself.
  [[nodiscard]] bool has_struck() const { return has_struck_; }

  /// Starts closing the cliques, or aborting them.
  void end(bool is_clean);
  [[nodiscard]] bool is_idle() const;

 private:
  /// Each has a thread, since one's abort may wait for the kernels of another.
  struct Ward {
    explicit Ward(int device) : closer(device) {}

    Janitor closer;
    std::shared_ptr<Clique> clique;  ///< Until it is handed to the closer.
  };

  void keep_watch();
  void stop();
  void end_cliques(bool is_clean);

  const GpuQueue& queue_;
  Monitor& monitor_;
  std::atomic<Duration> timeout_;
  std::atomic<bool> is_reassured_{false};
  std::atomic<bool> has_struck_{false};

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopped_ = false;
  std::list<Ward> wards_;
  std::thread thread_;
};

}  // namespace hocket::detail
