// The members of Engine that end it.

#include "base/errors.hpp"
#include "engine/driving.hpp"
#include "failure/explain.hpp"

namespace hocket::detail {

namespace {

/// A receive that is still unmatched this long into `close()` is taken to be a leftover.
constexpr Duration wait_for_late_senders = std::chrono::seconds(2);

}  // namespace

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
