#include "staging/janitor.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/thread.hpp"
#include "cuda/runtime.hpp"

namespace hocket::detail {

struct Janitor::Chores {
  void work() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_closed || !waiting.empty(); });
      if (waiting.empty()) {
        break;
      }
      std::function<void()> chore = std::exchange(waiting.front(), nullptr);
      waiting.pop_front();
      lock.unlock();
      try {
        chore();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA is already broken.
      }
      chore = nullptr;
      lock.lock();
    }
    is_done = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> waiting;
  bool is_closed = false;
  bool is_done = false;
};

Janitor::Janitor(int device) : chores_(std::make_shared<Chores>()) {
  add([device] { cuda_runtime().set_device(device); });
  thread_ = start_helper_thread("hocket-gpu", [chores = chores_] { chores->work(); });
}

Janitor::~Janitor() { finish(Clock::now()); }

void Janitor::add(std::function<void()> chore) {
  const std::scoped_lock lock(chores_->mutex);
  chores_->waiting.push_back(std::exchange(chore, nullptr));
  chores_->changed.notify_all();
}

bool Janitor::finish(TimePoint deadline) {
  std::unique_lock lock(chores_->mutex);
  chores_->is_closed = true;
  chores_->changed.notify_all();
  const bool is_done =
      chores_->changed.wait_until(lock, deadline, [&] { return chores_->is_done; });
  if (thread_.joinable()) {
    is_done ? thread_.join() : thread_.detach();
  }
  return is_done;
}

}  // namespace hocket::detail
