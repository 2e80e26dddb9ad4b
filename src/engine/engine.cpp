#include "engine/engine.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "engine/driving.hpp"
#include "failure/explain.hpp"

namespace hocket::detail {

namespace {

constexpr Duration between_reviews = std::chrono::milliseconds(10);

}  // namespace

Engine::Engine(Monitor& monitor, DataChannel& channel, std::shared_ptr<Trace> trace,
               std::shared_ptr<HelperPool> helpers)
    : monitor_(monitor),
      channel_(channel),
      wakeup_(channel.wakeup),
      queue_(monitor, channel, std::move(trace)),
      yield_judge_(monitor.bulletin().members.charter().crowding.ranks_per_core,
                   monitor.bulletin().members.charter().crowding.is_throttled),
      helper_(std::move(helpers), wakeup_, [this] { return help(); }) {}

[[gnu::noinline]] void Engine::read_news() {
  for (const Inbox::News& news : inbox_.take()) {
    if (!closed_) {
      queue_.guarded(news);
    }
  }
  wakeup_.notify();
}

bool Engine::step() {
  if (inbox_.has_news()) [[unlikely]] {
    read_news();
  }
  bool moved = queue_.advance();
  if (queue_.has_unsettled()) {
    settle();
    moved = true;
  }
  if (moved && sleepers_ > 0) [[unlikely]] {
    wakeup_.notify();
  }
  return moved;
}

void Engine::note_wait(TimePoint from, TimePoint until) {
  if (!closing_ && !on_helper_thread()) {
    monitor_.bulletin().members.mesh()->waits().note_wait(from, until);
  }
}

void Engine::stand_in() {
  const std::lock_guard lock(mutex_);
  drive([&] { return !queue_.has_work(); }, Patience::of_helper());
  --stand_ins_;
}

void Engine::review(TimePoint now) {
  if (now >= next_review_ || monitor_.has_cause()) {
    queue_.guarded([&] {
      queue_.review(now, closing_stall_ ? std::vector{*closing_stall_} : std::vector<Stall>{});
    });
    // A review looks at everything that is pending, which must not crowd out the work.
    next_review_ =
        now + std::clamp((Clock::now() - now) * 20, between_reviews, 25 * between_reviews);
  }
}

void Engine::leave_work_to_helper() {
  if (!queue_.has_work() || closed_) {
    return;
  }
  if (sleepers_ > 0) {
    wakeup_.notify();  // They know nothing of the newest work.
  }
  if (in_callbacks_ > 0) [[unlikely]] {
    watch_callbacks();
  }
  if (callers_ == 0) {
    queue_.guarded([&] { helper_.summon(self_); });
  }
}

std::optional<Helper::Rest> Engine::help() {
  const std::lock_guard lock(mutex_);
  const auto relieved = [&] { return callers_ > 0 || closed_ || !queue_.has_work(); };
  if (relieved()) {
    return std::nullopt;
  }
  ++helpers_;
  drive([&] { return relieved() || helper_.is_wanted_elsewhere(); }, Patience::of_helper());
  const auto rest = relieved() ? std::nullopt : std::optional(prepare_to_rest());
  --helpers_;
  return rest;
}

// Reviews and polls cost time, so they grow rarer with the number of groups that rest.
Helper::Rest Engine::prepare_to_rest() {
  constexpr Duration between_reviews_per_group = std::chrono::milliseconds(50);
  constexpr Duration between_polls_per_group = std::chrono::milliseconds(2);
  const FutexEvent::Ticket ticket = wakeup_.arm();
  if (step()) {
    leave_work_to_helper();
    return {ticket, {}};
  }
  const TimePoint now = next_review_ = Clock::now();
  review(now);
  if (!queue_.failure()) {
    queue_.guarded([&] { channel_.prepare_to_sleep(); });
  }
  if (monitor_.has_cause()) {
    return {ticket, now + Patience::deepest_sleep};
  }
  const Duration pause = needs_polling() ? between_polls_per_group : between_reviews_per_group;
  return {ticket,
          std::min(monitor_.next_milestone(), now + (pause * (1 + helper_.resting_groups())))};
}

bool Engine::needs_polling() const {
  return closing_ || channel_.collectives->idling() == Idling::poll ||
         channel_.has_upper_layer_at_work();
}

void Engine::check_open() const {
  if (closing_) [[unlikely]] {
    refuse("this communicator is closed");
  }
}

void Engine::accept(Operation& operation) {
  check_open();
  if (monitor_.has_cause()) [[unlikely]] {
    review(Clock::now());
  }
  if (queue_.failure()) [[unlikely]] {
    operation.error = queue_.failure();
    operation.state = Operation::State::complete;
    operation.keep_alive.reset();
    return;
  }
  if (operation.holdings.gpu) [[unlikely]] {
    admit_gpu_work(operation);
  }
  queue_.add(operation);
}

[[gnu::noinline]] void Engine::admit_gpu_work(Operation& operation) {
  try {
    channel_.admit_gpu_work(operation);
  } catch (const Error&) {
    if (operation.transfers.empty()) {
      queue_.add_refused(operation.call.signature.verb);
    }
    throw;
  }
}

void Engine::run(Operation& operation) {
  {
    const Caller caller(*this);
    operation.waiters = 1;
    accept(operation);
    drive([&] { return operation.is_complete(); }, Patience::of_caller());
  }
  report(operation.error);
  if (operation.holdings.phases) [[unlikely]] {
    operation.holdings.phases->finish();
  }
}

std::shared_ptr<Operation> Engine::make_async() const {
  auto operation = std::make_shared<Operation>();
  operation->engine = self_.lock();
  return operation;
}

void Engine::submit(const std::shared_ptr<Operation>& operation, Duration wait) {
  {
    const Caller caller(*this);
    operation->keep_alive = operation;
    try {
      accept(*operation);
    } catch (...) {
      operation->keep_alive.reset();
      throw;
    }
    if (operation->state != Operation::State::complete) {
      operation->waiters = 1;
      wait > wait.zero()
          ? drive([&] { return operation->is_complete(); }, Patience::of_caller(), wait)
          : step();
      operation->waiters = 0;
      return;
    }
  }
  report(operation->error);
}

void Engine::count_refused(Verb verb) {
  const Caller caller(*this);
  if (!closing_ && !queue_.failure()) {
    queue_.add_refused(verb);
  }
}

bool Engine::wait(Operation& operation, Duration limit) {
  if (operation.is_complete()) {
    return true;
  }
  const Caller caller(*this);
  // Two callbacks, on two threads, may each wait for the other's request.
  std::optional<TimePoint> stuck_since;
  const auto is_stuck_in_callbacks = [&] {
    if (!is_in_callback() || operation.state != Operation::State::calling_back) {
      return false;
    }
    stuck_since = stuck_since.value_or(Clock::now());
    return Clock::now() - *stuck_since >= monitor_.timeout();
  };
  ++operation.waiters;
  const bool is_over = drive([&] { return operation.is_complete() || is_stuck_in_callbacks(); },
                             Patience::of_caller(), limit);
  --operation.waiters;
  return is_over;
}

bool Engine::wait_any(std::span<Operation* const> operations, Duration limit, Patience patience) {
  const Caller caller(*this);
  const auto count_waiters = [&](int change) {
    for (Operation* operation : operations) {
      operation->waiters += change;
    }
  };
  count_waiters(1);
  const bool is_over = drive(
      [&] { return std::ranges::any_of(operations, &Operation::is_complete); }, patience, limit);
  count_waiters(-1);
  return is_over;
}

bool Engine::peek(Transfer& probe) {
  bool is_found = false;
  std::optional<Error> failure;
  while_open([&] {
    if (!queue_.failure()) {
      queue_.guarded([&] { is_found = channel_.messages->peek(probe); });
    }
    step();
    if (monitor_.has_cause()) {
      review(Clock::now());
    }
    failure = queue_.failure();
  });
  report(failure);
  return is_found;
}

void Engine::work_for(Duration limit) {
  const Caller caller(*this);
  drive([&] { return closed_ || !queue_.has_work(); }, Patience::of_caller(), limit);
}

bool Engine::poll(Operation& operation) {
  if (!operation.is_complete()) {
    const Caller caller(*this);
    step();
    review(Clock::now());
  }
  return operation.is_complete();
}

void Engine::set_own_timeout(Operation& operation, std::optional<Duration> timeout) {
  const Caller caller(*this);
  operation.own_timeout = timeout;
  operation.moved = true;
}

bool Engine::withdraw(Operation& operation) {
  const Caller caller(*this);
  const bool is_withdrawn = operation.state == Operation::State::pending &&
                            queue_.withdraw(operation, "the request was cancelled");
  if (is_withdrawn) {
    operation.is_cancelled = true;
  }
  step();
  return is_withdrawn;
}

void Engine::put_back(const Transfer& send) {
  while_open([&] {
    queue_.put_back(send);
    step();
  });
}

void Engine::on_complete(Operation& operation, std::function<void(const Error*)> callback) {
  {
    const Caller caller(*this);
    if (!operation.is_complete()) {
      operation.callbacks.push_back(std::move(callback));
      return;
    }
  }
  call_back(callback, operation);
}

void Engine::report(const std::optional<Error>& error) {
  if (error) [[unlikely]] {
    take_error_as_reported();
    throw Error(*error);
  }
}

void Engine::take_error_as_reported() {
  std::shared_ptr<Mesh> mesh;
  {
    const Caller caller(*this);
    if (queue_.failure() && !std::exchange(reported_, true) && !closed_) {
      mesh = monitor_.bulletin().members.mesh();
    }
  }
  // An uncaught error ends the process, and the others must hear the cause before they see that.
  if (mesh) {
    mesh->flush();
  }
}

void Engine::abort(const std::optional<Error>& reason) {
  monitor_.note_omen();  // The lock may be with a thread that is stuck in CUDA.
  {
    const Caller caller(*this);
    if (closed_) {
      return;
    }
    reason ? queue_.fail_locally(*reason) : monitor_.fail(explain_abort(monitor_.bulletin()));
    review(Clock::now());
    step();
  }
  take_error_as_reported();
}

void Engine::check_healthy() {
  std::optional<Error> failure;
  while_open([&] {
    review(Clock::now());
    failure = queue_.failure();
  });
  report(failure);
}

void Engine::while_open(const std::function<void()>& action) {
  const Caller caller(*this);
  check_open();
  action();
}

bool Engine::try_to_deliver_news() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) {
    read_news();
    leave_work_to_helper();
  } else {
    wakeup_.notify();
  }
  return !inbox_.has_news();
}

bool Engine::wait_until(const std::function<bool()>& done, Duration limit) {
  const Caller caller(*this);
  check_open();
  return drive([&] { return closing_ || done(); }, {}, limit);
}

}  // namespace hocket::detail
