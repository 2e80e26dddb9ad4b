#pragma once

#include <semaphore.h>

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <thread>

#include "base/clock.hpp"

namespace hocket::test {

using detail::Duration;
using detail::TimePoint;

/// The source of everything that differs between two runs.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  int below(std::int64_t bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int times) { return below(times) == 0; }
  Duration up_to(Duration most) { return Duration(random_() % (most.count() + 1)); }
  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return std::data(items)[below(std::ssize(items))];
  }

 private:
  std::mt19937_64 random_;
};

/// Runs the threads of several pretended processes one at a time, under a clock of its own. Time
/// passes only when it says so, and a seed decides who runs next, so every run can be repeated.
class Scheduler {
 public:
  static constexpr int no_process = -1;

  /// The calling thread becomes one of its own, in no process. Any thread may now and then be kept
  /// from running for up to `longest_delay`, as on a busy host.
  Scheduler(std::uint64_t seed, Duration longest_delay);
  /// Null outside a simulation.
  static Scheduler* active();

  [[nodiscard]] TimePoint now() const { return now_; }
  [[nodiscard]] int process() const { return running_->process; }
  Dice& dice() { return dice_; }

  std::thread start_thread(int process, std::function<void()> body);
  /// Lets others run until `is_ready`, which they evaluate, or `deadline`.
  void block(std::function<bool()> is_ready, TimePoint deadline = TimePoint::max());
  void sleep(Duration length);
  void wait_for_end_of(std::thread::id thread);
  /// Takes a moment, in which the thread may lose its core.
  void work();
  /// `event` must not block.
  void at(TimePoint time, std::function<void()> event) { events_.emplace(time, std::move(event)); }

  /// Its threads stay wherever they are. So does the caller, from its next `block`.
  void suspend(int process) { suspended_.insert(process); }
  void resume(int process) { suspended_.erase(process); }

 private:
  struct Thread {
    explicit Thread(int owner) : process(owner) { sem_init(&turn, 0, 0); }

    int process;
    std::thread::id id;
    std::function<bool()> is_ready = [] { return true; };
    TimePoint deadline = TimePoint::max();
    std::optional<TimePoint> runs_at;
    bool has_ended = false;
    sem_t turn{};
  };

  Thread& choose_next();
  void hand_over();

  Dice dice_;
  Duration longest_delay_;
  TimePoint now_{std::chrono::hours(1)};
  std::list<Thread> threads_;
  Thread* running_;
  std::set<int> suspended_;
  std::multimap<TimePoint, std::function<void()>> events_;
};

}  // namespace hocket::test
