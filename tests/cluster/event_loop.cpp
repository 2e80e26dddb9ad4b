// Stands in for net/event_loop.cpp, with the simulated clock and sockets in the place of Asio.

#include "net/event_loop.hpp"

#include <algorithm>
#include <utility>

#include "base/thread.hpp"
#include "cluster/network.hpp"

namespace hocket::detail {

using test::Network;
using test::Scheduler;

struct EventLoop::Watch::Registration {
  State& loop;
  int fd;
};

struct EventLoop::State {
  struct Awaited {
    const void* watch;
    std::function<bool()> has_happened;
    Task task;
  };

  void run() {
    const auto has_happened = [](const Awaited& each) { return each.has_happened(); };
    while (!is_stopped) {
      if (tasks->empty() && std::ranges::none_of(awaited, has_happened)) {
        Scheduler::active()->block([&] {
          return is_stopped || !tasks->empty() || std::ranges::any_of(awaited, has_happened);
        });
      }
      // As in Asio, timers and sockets that are due together come in no promised order.
      const auto found = std::ranges::find_if(awaited, has_happened);
      if (found != awaited.end() && (tasks->empty() || Scheduler::active()->dice().one_in(2))) {
        const Task task = std::move(found->task);
        awaited.erase(found);
        task();
      } else if (!tasks->empty()) {
        const Task task = std::move(tasks->front());
        tasks->pop_front();
        task();
      }
    }
  }

  std::shared_ptr<std::deque<Task>> tasks = std::make_shared<std::deque<Task>>();
  std::list<Awaited> awaited;
  bool is_stopped = false;
  std::thread thread;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {
  state_->thread = start_helper_thread("hocket-net", [state = state_.get()] { state->run(); });
}

EventLoop::~EventLoop() {
  state_->is_stopped = true;
  state_->thread.join();
  state_->tasks.reset();
}

void EventLoop::post(Task task) { state_->tasks->push_back(std::move(task)); }

void EventLoop::post_after(Duration delay, Task task) {
  Scheduler& scheduler = *Scheduler::active();
  scheduler.at(scheduler.now() + delay,
               [weak = std::weak_ptr(state_->tasks), task = std::move(task)] {
                 if (const auto tasks = weak.lock()) {
                   tasks->push_back(task);
                 }
               });
}

void EventLoop::run_and_wait(const Task& task) {
  bool is_done = false;
  std::exception_ptr thrown;
  post([&] {
    try {
      task();
    } catch (...) {
      thrown = std::current_exception();
    }
    is_done = true;
  });
  Scheduler::active()->block([&] { return is_done; });
  if (thrown) {
    std::rethrow_exception(thrown);
  }
}

EventLoop::Watch::Watch(EventLoop& loop, int fd)
    : registration_(std::make_shared<Registration>(Registration{*loop.state_, fd})) {}

EventLoop::Watch::~Watch() {
  registration_->loop.awaited.remove_if([&](const auto& each) { return each.watch == this; });
}

void EventLoop::Watch::when_readable(Task task) {
  registration_->loop.awaited.push_back(
      {this, [fd = registration_->fd] { return Network::active()->is_readable(fd); },
       std::move(task)});
}

void EventLoop::Watch::when_writable(Task task) {
  registration_->loop.awaited.push_back(
      {this, [fd = registration_->fd] { return Network::active()->is_writable(fd); },
       std::move(task)});
}

}  // namespace hocket::detail
