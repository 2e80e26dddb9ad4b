#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/clock.hpp"

namespace hocket::detail {

/// A parked thread that runs tasks in the order they were posted, and waits on sockets and timers.
class EventLoop {
 public:
  using Task = std::function<void()>;

  EventLoop();
  /// Drops the tasks that have not run.
  ~EventLoop();

  /// From any thread.
  void post(Task task);
  void post_after(Duration delay, Task task);
  /// From any other thread. Throws what the task throws.
  void run_and_wait(const Task& task);

  /// Waits on a descriptor that it does not own. For use on the loop's thread only. No task runs
  /// after the watch is destroyed.
  class Watch {
   public:
    Watch(EventLoop& loop, int fd);
    ~Watch();

    /// Each runs `task` once.
    void when_readable(Task task);
    void when_writable(Task task);

   private:
    struct Registration;
    std::shared_ptr<Registration> registration_;
  };

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Another thread's hold on something that lives on the loop's, and must be destroyed there.
template <class Resident>
class OnLoop : public std::optional<Resident> {
 public:
  explicit OnLoop(EventLoop& loop) : loop_(loop) {}
  OnLoop(const OnLoop&) = delete;
  ~OnLoop() {
    loop_.run_and_wait([this] { this->reset(); });
  }

 private:
  EventLoop& loop_;
};

}  // namespace hocket::detail
