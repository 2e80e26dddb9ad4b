#include "engine/engine.hpp"

#include <utility>

#include "base/errors.hpp"
#include "failure/explain.hpp"

namespace hocket::detail {

namespace {

constexpr Duration between_reviews = std::chrono::milliseconds(10);
/// A thread that keeps moving one operation must still notice that another has stalled.
constexpr unsigned busy_steps_between_clock_reads = 32;
/// A receive that is still unmatched this long into `close()` is taken to be a leftover.
constexpr Duration wait_for_late_senders = std::chrono::seconds(2);
}  // namespace

/// Holds the lock for a user thread, which stands in for the helper meanwhile.
class Engine::Caller {
 public:
  explicit Caller(Engine& engine) : engine_(engine) {
    engine.check_not_inherited();
    engine.mutex_.lock();
    ++engine.callers_;
    if (engine.inbox_.has_news()) [[unlikely]] {
      engine.read_news();
    }
  }
  Caller(const Caller&) = delete;
  ~Caller() {
    --engine_.callers_;
    engine_.leave_work_to_helper();
    engine_.mutex_.unlock();
  }

 private:
  Engine& engine_;
};

Engine::Engine(Monitor& monitor, DataChannel& channel, std::shared_ptr<Trace> trace)
    : monitor_(monitor),
      channel_(channel),
      wakeup_(channel.wakeup),
      queue_(monitor, channel, std::move(trace)),
      yield_judge_(monitor.bulletin().members.mesh()->roster().ranks_per_core,
                   monitor.bulletin().members.mesh()->roster().throttled) {}

void Engine::check_not_inherited() const {
  if (is_inherited()) [[unlikely]] {
    refuse("a communicator cannot be used in a forked child of the process that made it");
  }
}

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
      yield_judge_.note_yield(now, Clock::now());
    } else {
      const Duration nap =
          channel_.collectives->idling() == Idling::sleep
              ? Patience::deepest_sleep
              : Patience::longest_sleep(now - stalled_since,
                                        closing_ || channel_.has_upper_layer_at_work());
      moved = sleep_unless_moving(done, std::min(nap, *deadline - now));
    }
  }
  return true;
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
    queue_.guarded([&] { helper_.summon(self_, help_); });
  }
}

void Engine::help() {
  const std::lock_guard lock(mutex_);
  const auto relieved = [&] { return callers_ > 0 || closed_ || !queue_.has_work(); };
  if (!relieved()) {
    ++helpers_;
    drive(relieved, Patience::of_helper());
    --helpers_;
  }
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
  report(operation);
  operation.holdings.write_back();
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
  report(*operation);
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

void Engine::report(const Operation& operation) {
  if (operation.error) [[unlikely]] {
    take_error_as_reported();
    throw Error(*operation.error);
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

void Engine::abort() {
  {
    const Caller caller(*this);
    if (closed_) {
      return;
    }
    monitor_.fail(explain_abort(monitor_.bulletin()));
    review(Clock::now());
    step();
  }
  take_error_as_reported();
}

void Engine::check_healthy() {
  Operation probe;
  while_open([&] {
    review(Clock::now());
    probe.error = queue_.failure();
  });
  report(probe);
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

void Engine::wait_until(const std::function<bool()>& done) {
  const Caller caller(*this);
  check_open();
  drive([&] { return closing_ || done(); }, {});
}

bool Engine::has_drained(TimePoint closing_since) {
  if (queue_.failure()) {
    return true;
  }
  const TimePoint now = Clock::now();
  if (queue_.has_operations()) {
    if (now - closing_since > std::min(wait_for_late_senders, monitor_.timeout() / 2)) {
      queue_.cancel_unmatched_receives();
    }
    return false;
  }
  if (!closing_stall_) {
    monitor_.confirmer().begin();
    closing_stall_ = Stall{now, "close()"};
  }
  const std::optional<int> unconfirmed = monitor_.confirmer().awaited();
  closing_stall_->sequence = unconfirmed ? monitor_.bulletin().history.last_run().sequence : 0;
  closing_stall_->peers = unconfirmed ? std::vector{*unconfirmed} : channel_.backlog.undelivered();
  return closing_stall_->peers.empty();
}

void Engine::warn_of_unreceived() {
  if (const std::vector<Transfer> sends = channel_.backlog.unreceived(); !sends.empty()) {
    warn(explain_unreceived(monitor_.bulletin(), sends));
  }
}

std::optional<Error> Engine::close(Duration limit) {
  std::optional<Error> unreported;
  {
    const Caller caller(*this);
    closing_ = true;
    const TimePoint since = Clock::now();
    drive([&] { return has_drained(since); }, {0, Patience::of_caller().yields_for / 10}, limit);
    closing_stall_.reset();
    if (monitor_.has_cause()) {
      review(Clock::now());
    }
    if (!queue_.failure() && !queue_.has_operations()) {
      queue_.guarded([&] { warn_of_unreceived(); });
    }
    if (!reported_) {
      unreported = queue_.failure();
    }
    monitor_.leave();
    queue_.poison(make_error(ErrorCode::aborted, "the communicator was closed with work pending"));
    closed_ = true;
    const auto has_stopped = [&] {
      return !queue_.has_operations() && channel_.tear_down() == Teardown::done;
    };
    if (!has_stopped()) {
      drive(has_stopped, Patience::of_helper());
    }
    channel_.close();
    step();
    if (stand_ins_ > 0 && !is_on_helper()) {
      drive([&] { return stand_ins_ == 0; }, Patience::of_helper(), limit);
    }
  }
  wakeup_.notify();
  is_on_helper() ? helper_.abandon() : helper_.dismiss();
  return unreported;
}

}  // namespace hocket::detail
