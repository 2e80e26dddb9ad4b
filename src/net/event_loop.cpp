#include "net/event_loop.hpp"

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <future>
#include <utility>

#include "base/errors.hpp"
#include "base/thread.hpp"

namespace hocket::detail {

struct EventLoop::State {
  // Told that it has one thread, Asio would let other threads' tasks overtake that thread's own.
  asio::io_context context;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  // Makes Asio open its own descriptors now, where a failure can be thrown to the caller.
  asio::steady_timer opens_reactor{context};
  std::thread thread;

  void run() {
    while (!context.stopped()) {
      try {
        context.run();
      } catch (const std::exception& error) {
        warn(fmt::format("the network thread hit an error and carries on: {}", error.what()));
      }
    }
  }
};

EventLoop::EventLoop() {
  try {
    state_ = std::make_unique<State>();
  } catch (const std::system_error& error) {
    fail(ErrorCode::system, "cannot start the network thread: {}", error.what());
  }
  state_->thread = start_helper_thread("hocket-net", [state = state_.get()] { state->run(); });
}

EventLoop::~EventLoop() {
  state_->context.stop();
  state_->thread.join();
}

void EventLoop::post(Task task) { asio::post(state_->context, std::move(task)); }

void EventLoop::post_after(Duration delay, Task task) {
  const TimePoint due = Clock::now() + delay;
  auto timer = std::make_shared<asio::steady_timer>(state_->context, delay);
  timer->async_wait([this, timer, due, task = std::move(task)](std::error_code) {
    const Duration left = due - Clock::now();  // After a suspension.
    left > Duration::zero() ? post_after(left, task) : task();
  });
}

void EventLoop::run_and_wait(const Task& task) {
  auto packaged = std::make_shared<std::packaged_task<void()>>(task);
  std::future<void> result = packaged->get_future();
  post([packaged] { (*packaged)(); });
  result.get();
}

struct EventLoop::Watch::Registration : std::enable_shared_from_this<Registration> {
  Registration(asio::io_context& context, int fd) : descriptor(context, fd) {}
  ~Registration() { descriptor.release(); }

  void wait(asio::posix::descriptor_base::wait_type event, Task task) {
    descriptor.async_wait(event,
                          [alive = weak_from_this(), task = std::move(task)](std::error_code) {
                            if (!alive.expired()) {
                              task();
                            }
                          });
  }

  asio::posix::stream_descriptor descriptor;
};

EventLoop::Watch::Watch(EventLoop& loop, int fd)
    : registration_(std::make_shared<Registration>(loop.state_->context, fd)) {}

EventLoop::Watch::~Watch() = default;

void EventLoop::Watch::when_readable(Task task) {
  registration_->wait(asio::posix::descriptor_base::wait_read, std::move(task));
}

void EventLoop::Watch::when_writable(Task task) {
  registration_->wait(asio::posix::descriptor_base::wait_write, std::move(task));
}

}  // namespace hocket::detail
