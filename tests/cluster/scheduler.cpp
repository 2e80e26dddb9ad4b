#include "cluster/scheduler.hpp"

#include <algorithm>
#include <utility>

namespace hocket::test {

namespace {

using namespace std::chrono_literals;

Scheduler* active_scheduler = nullptr;

void wait_for(sem_t& turn) {
  while (sem_wait(&turn) != 0) {
  }
}

}  // namespace

Scheduler::Scheduler(std::uint64_t seed, Duration longest_delay)
    : dice_(seed), longest_delay_(longest_delay), running_(&threads_.emplace_back(no_process)) {
  active_scheduler = this;
}

Scheduler* Scheduler::active() { return active_scheduler; }

std::thread Scheduler::start_thread(int process, std::function<void()> body) {
  Thread& thread = threads_.emplace_back(process);
  std::thread started([this, &thread, body = std::move(body)]() mutable {
    wait_for(thread.turn);
    std::exchange(body, nullptr)();  // What it holds may block as it is freed.
    thread.has_ended = true;
    hand_over();
  });
  thread.id = started.get_id();
  return started;
}

Scheduler::Thread& Scheduler::choose_next() {
  while (true) {
    Thread* earliest = nullptr;
    TimePoint next = events_.empty() ? TimePoint::max() : events_.begin()->first;
    for (Thread& thread : threads_) {
      if (thread.has_ended || suspended_.contains(thread.process)) {
        continue;
      }
      if (!thread.runs_at && (now_ >= thread.deadline || thread.is_ready())) {
        thread.runs_at = now_ + dice_.up_to(dice_.one_in(40) ? longest_delay_ : 50us);
      }
      if (const TimePoint due = thread.runs_at.value_or(thread.deadline); due < next) {
        next = due;
        earliest = &thread;
      }
    }
    now_ = std::max(now_, next);
    if (earliest == nullptr) {
      events_.extract(events_.begin()).mapped()();
    } else if (std::exchange(earliest->runs_at, std::nullopt)) {
      return *earliest;
    }
  }
}

void Scheduler::hand_over() {
  running_ = &choose_next();
  sem_post(&running_->turn);
}

void Scheduler::block(std::function<bool()> is_ready, TimePoint deadline) {
  Thread& self = *running_;
  self.is_ready = std::move(is_ready);
  self.deadline = deadline;
  hand_over();
  wait_for(self.turn);
}

void Scheduler::sleep(Duration length) {
  block([] { return false; }, now_ + length);
}

void Scheduler::wait_for_end_of(std::thread::id thread) {
  // From the back, since the system gives out the ids of ended threads again.
  const auto found = std::find_if(threads_.rbegin(), threads_.rend(),
                                  [&](const Thread& each) { return each.id == thread; });
  block([&awaited = *found] { return awaited.has_ended; });
}

void Scheduler::work() {
  now_ += 100ns;
  if (dice_.one_in(32)) {
    sleep({});
  }
}

}  // namespace hocket::test
