#include "gpu/janitor.hpp"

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
      lock.unlock();
      try {
        chore();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA is already broken.
      }
      chore = nullptr;
      lock.lock();
      waiting.pop_front();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> waiting;
  bool is_closed = false;
};

Janitor::Janitor(int device) : chores_(std::make_shared<Chores>()) {
  add([device] { cuda_runtime().set_device(device); });
  thread_ = start_helper_thread("hocket-gpu", [chores = chores_] { chores->work(); });
}

void Janitor::add(std::function<void()> chore) {
  const std::scoped_lock lock(chores_->mutex);
  chores_->waiting.push_back(std::exchange(chore, nullptr));
  chores_->changed.notify_all();
}

bool Janitor::is_idle() const {
  const std::scoped_lock lock(chores_->mutex);
  return chores_->waiting.empty();
}

void Janitor::dismiss() {
  std::unique_lock lock(chores_->mutex);
  chores_->is_closed = true;
  const bool has_chores = !chores_->waiting.empty();
  lock.unlock();
  chores_->changed.notify_all();
  if (thread_.joinable()) {
    has_chores ? thread_.detach() : thread_.join();
  }
}

}  // namespace hocket::detail
