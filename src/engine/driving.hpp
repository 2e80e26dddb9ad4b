#pragma once

// How a thread enters the engine and works in it until something is done. For Engine's own files.

#include <utility>

#include "engine/engine.hpp"

namespace hocket::detail {

/// Holds the lock for a user thread, which stands in for the helper meanwhile.
class Engine::Caller {
 public:
  explicit Caller(Engine& engine) : engine_(engine) {
    engine.check_not_inherited();
    if (!engine.mutex_.try_lock()) [[unlikely]] {
      engine.check_not_in_function();
      engine.mutex_.lock();
    }
    ++engine.callers_;
    if (engine.inbox_.has_news()) [[unlikely]] {
      engine.read_news();
    }
  }
  Caller(const Caller&) = delete;
  ~Caller() {
    --engine_.callers_;
    if (engine_.queue_.has_work()) {
      engine_.leave_work_to_helper();
    }
    engine_.mutex_.unlock();
  }

 private:
  Engine& engine_;
};

template <class Done>
bool Engine::sleep_unless_moving(const Done& done, Duration limit) {
  const FutexEvent::Ticket ticket = wakeup_.arm();
  if (step() || done()) {
    return true;
  }
  if (!queue_.failure()) {
    queue_.guarded([&] { channel_.prepare_to_sleep(); });
  }
  ++sleepers_;
  {
    const Unlocked unlocked(mutex_);
    wakeup_.sleep(ticket, limit);
  }
  --sleepers_;
  return false;
}

template <class Done>
bool Engine::drive(const Done& done, Patience patience, Duration limit) {
  // A thread that keeps moving one operation must still notice that another has stalled.
  constexpr unsigned busy_steps_between_clock_reads = 32;
  int spins = 0;
  unsigned busy_steps = 0;
  std::optional<TimePoint> deadline;
  TimePoint stalled_since = TimePoint::max();
  bool moved = step();
  for (; !done(); moved = step() || moved) {
    mutex_.offer();
    const bool is_busy = std::exchange(moved, false);
    if (is_busy) {
      spins = 0;
      stalled_since = TimePoint::max();
      if (++busy_steps % busy_steps_between_clock_reads != 0) {
        continue;
      }
    } else if (spins < patience.spins_for(channel_.collectives->idling())) {
      ++spins;
      relax_processor();
      continue;
    }

    const TimePoint now = Clock::now();
    deadline = deadline.value_or(now + limit);
    if (now >= *deadline) {
      return false;
    }
    review(now);
    if (is_busy) {
      continue;
    }
    stalled_since = std::min(stalled_since, now);
    if (now - stalled_since < patience.yields_for && yield_judge_.allows(now) &&
        channel_.collectives->idling() != Idling::sleep) {
      {
        const Unlocked unlocked(mutex_);
        sched_yield();
      }
      const TimePoint back = Clock::now();
      yield_judge_.note_yield(now, back);
      note_wait(now, back);
    } else {
      const Duration nap = channel_.collectives->idling() == Idling::sleep
                               ? Patience::deepest_sleep
                               : Patience::longest_sleep(now - stalled_since, needs_polling());
      moved = sleep_unless_moving(done, std::min(nap, *deadline - now));
      note_wait(now, Clock::now());
    }
  }
  return true;
}

}  // namespace hocket::detail
