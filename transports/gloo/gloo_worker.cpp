#include "gloo/gloo_worker.hpp"

#include <sched.h>

#include <utility>

#include "base/errors.hpp"
#include "base/thread.hpp"

namespace hocket::detail {

void GlooWorker::start(Task task) {
  if (!thread_.joinable()) {
    thread_ = start_helper_thread("hocket-gloo", [this] { serve(); });
  }
  {
    const std::lock_guard lock(mutex_);
    task_ = std::move(task);
    awaited_ = nobody;
    busy_ = true;
  }
  changed_.notify_all();
}

void GlooWorker::serve() {
  // Gloo's thread spins while this one holds a connection's lock, and on a shared core it does so
  // for a whole time slice. Under this policy, which it inherits, it does not preempt on waking.
  if (const sched_param no_priority{}; sched_getscheduler(0) == SCHED_OTHER) {
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
  }
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return busy_ || stopped_; });
    if (!busy_) {
      break;
    }
    lock.unlock();
    try {
      task_();
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    lock.lock();
    busy_ = false;
    changed_.notify_all();
    wakeup_.notify();
  }
  lock.unlock();
  last_();
}

void GlooWorker::stop() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(stopped_, true) && interrupt_ != nullptr) {
    (*interrupt_)();
  }
  changed_.notify_all();
  changed_.wait(lock, [&] { return !busy_; });
}

void GlooWorker::join() {
  stop();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void GlooWorker::set_interrupt(const Task* interrupt) {
  const std::lock_guard lock(mutex_);
  interrupt_ = stopped_ ? nullptr : interrupt;
  if (stopped_) {
    fail(ErrorCode::aborted, "the call was cancelled");
  }
}

void GlooWorker::await(int peer, const Task& wait, const Task& interrupt) {
  awaited_ = peer;
  set_interrupt(&interrupt);
  try {
    wait();
  } catch (...) {
    set_interrupt(nullptr);
    throw;
  }
  set_interrupt(nullptr);
  progressed_.store(true, std::memory_order_relaxed);
}

}  // namespace hocket::detail
