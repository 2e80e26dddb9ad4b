// The members of Engine that complete async operations, which means running the user's code.

#include <utility>

#include "base/errors.hpp"
#include "base/thread.hpp"
#include "engine/engine.hpp"
#include "failure/explain.hpp"

namespace hocket::detail {

namespace {

constexpr Duration between_looks_at_callbacks = std::chrono::milliseconds(100);

thread_local int callback_depth = 0;
thread_local const Engine* standing_in_for = nullptr;

}  // namespace

void Engine::settle() {
  // One at a time, because a callback may wait for the next.
  while (std::shared_ptr<Operation> operation = queue_.take_unsettled()) {
    if (!operation->error && operation->holdings.phases) {
      const Unlocked unlocked(mutex_);
      try {
        operation->holdings.phases->finish();
      } catch (const std::exception& error) {
        operation->error = make_error(ErrorCode::system, error.what());
      }
    }
    operation->settler = std::this_thread::get_id();
    operation->state.store(Operation::State::calling_back, std::memory_order_release);
    std::vector<Operation::Callback> called;
    if (!operation->callbacks.empty()) {
      run_callbacks(*operation, called);
    }
    operation->state.store(Operation::State::complete, std::memory_order_release);
    const Unlocked unlocked(mutex_);  // Freeing a tensor can run user code too.
    wakeup_.notify();
    called.clear();
    operation.reset();
  }
}

void Engine::call_back(const Operation::Callback& callback, const Operation& operation) {
  try {
    callback(operation.error ? &*operation.error : nullptr);
  } catch (const std::exception& error) {
    warn(fmt::format("an on_complete callback threw: {}", error.what()));
  } catch (...) {
    warn("an on_complete callback threw");
  }
}

[[gnu::noinline]] void Engine::run_callbacks(Operation& operation,
                                             std::vector<Operation::Callback>& called) {
  std::shared_ptr<Mesh> mesh;
  if (operation.error && queue_.failure() && !closed_ &&
      !std::exchange(flushed_for_callbacks_, true)) {
    mesh = monitor_.bulletin().members.mesh();
  }
  stuck_for_ = {};
  ++in_callbacks_;
  ++callback_depth;
  watch_callbacks();
  while (!operation.callbacks.empty()) {  // Other threads may add more meanwhile.
    std::vector<Operation::Callback> callbacks = std::exchange(operation.callbacks, {});
    const Unlocked unlocked(mutex_);
    if (mesh) {
      std::exchange(mesh, nullptr)->flush();  // A callback may end the process, as an error may.
    }
    for (Operation::Callback& callback : callbacks) {
      call_back(callback, operation);
      called.push_back(std::exchange(callback, nullptr));
    }
  }
  --callback_depth;
  --in_callbacks_;
}

// Going on without the stuck callback would let later ones start collectives out of order.
void Engine::watch_callbacks() {
  if (in_callbacks_ == 0 || closed_ || !queue_.has_work() ||
      std::exchange(is_watching_callbacks_, true)) {
    return;
  }
  const Members& members = monitor_.bulletin().members;
  members.mesh()->deliver_after(between_looks_at_callbacks, members.id(), [this] {
    is_watching_callbacks_ = false;
    const bool is_stuck =
        in_callbacks_ > 0 && in_callbacks_ >= callers_ + helpers_ + stand_ins_ && queue_.has_work();
    // Counted in looks, so that time in a debugger is not.
    stuck_for_ = is_stuck ? stuck_for_ + between_looks_at_callbacks : Duration::zero();
    if (stuck_for_ >= monitor_.timeout()) {
      monitor_.fail(explain_stuck_callback(monitor_.bulletin(), monitor_.timeout()));
      review(Clock::now());
      start_helper_thread("hocket-async", [self = self_.lock()] {
        standing_in_for = self.get();
        self->stand_in();
      }).detach();
      ++stand_ins_;
    }
    watch_callbacks();
  });
}

bool Engine::is_on_helper() const { return helper_.is_calling() || standing_in_for == this; }

bool Engine::is_in_callback() { return callback_depth > 0; }

}  // namespace hocket::detail
