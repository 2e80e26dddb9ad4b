#include "engine/operation_queue.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

[[gnu::noinline]] void deliver(Operation& operation) {
  try {
    operation.holdings.empty_stand_ins();
  } catch (const std::exception& error) {
    operation.error = make_error(ErrorCode::system, error.what());
  }
  operation.holdings.stand_ins.clear();  // The request may be kept for long.
}

}  // namespace

OperationQueue::OperationQueue(Monitor& monitor, DataChannel& channel, std::shared_ptr<Trace> trace)
    : monitor_(monitor), channel_(channel), trace_(std::move(trace)) {
  if (trace_) {
    trace_row_ = trace_->add_group(monitor.bulletin().members.name());
  }
}

[[gnu::flatten]] void OperationQueue::add(Operation& operation) {
  if (trace_) [[unlikely]] {
    operation.traced_start = Trace::now();
  }
  if (operation.transfers.empty()) {
    monitor_.enter(operation.call);
    (first_ == nullptr ? first_ : last_->next) = &operation;
    last_ = &operation;
  } else {
    operation.place = exchanges_.size();
    exchanges_.push_back(&operation);
    operation.transfers_left = operation.transfers.size();
    guarded([&] {
      operation.holdings.fill_stand_ins();
      for (Transfer& transfer : operation.transfers) {
        transfer.owner = &operation;
        monitor_.enter(transfer);
        channel_.messages->post(transfer);
      }
    });
  }
  if (monitor_.has_cause()) [[unlikely]] {
    review(Clock::now());
  }
}

void OperationQueue::adopt(Operation& operation) {
  first_ = last_ = &operation;
  first_started_ = true;
  if (!failure_) {
    guarded([&] { channel_.collectives->take_over(operation.call); });
  }
}

void OperationQueue::add_refused(Verb verb) {
  History& history = monitor_.bulletin().history;
  history.enter_refused(verb);
  if (first_ == nullptr) {
    monitor_.complete_through(history.entered());
  }
}

[[gnu::flatten]] bool OperationQueue::advance() {
  bool moved = false;
  if (failure_) [[unlikely]] {
    return has_operations() && end_failed_operations();
  }
  guarded([&] {
    moved = first_ != nullptr && advance_collectives();
    if (!exchanges_.empty() || channel_.backlog.has_work()) {
      moved = advance_transfers() || moved;
    }
  });
  if (monitor_.has_cause() && has_operations()) [[unlikely]] {
    review(Clock::now());
    return moved || failure_.has_value();
  }
  return moved;
}

bool OperationQueue::advance_collectives() {
  Operation& operation = *first_;
  Phases* const phases = operation.holdings.phases.get();
  if (!std::exchange(first_started_, true)) {
    operation.holdings.fill_stand_ins();
    Call& call = phases != nullptr ? phases->current() : operation.call;
    call.sequence = operation.call.sequence;
    call.digest = operation.call.digest;
    channel_.collectives->start(call);
  }
  Progress progress = channel_.collectives->advance();
  if (progress == Progress::finished && phases != nullptr && advance_phases(*phases)) [[unlikely]] {
    first_started_ = false;
    progress = Progress::moved;
  }
  if (progress == Progress::finished) {
    first_ = operation.next;
    first_started_ = false;
    // Refused calls have numbers too, and are complete as soon as those before them are.
    monitor_.complete_through(first_ != nullptr ? first_->call.sequence - 1
                                                : monitor_.bulletin().history.entered());
    end(operation);
  } else if (progress == Progress::moved) {
    operation.moved = true;
  }
  return progress != Progress::stalled;
}

[[gnu::noinline]] bool OperationQueue::advance_phases(Phases& phases) {
  bool has_more = true;
  between_phases_ = std::this_thread::get_id();
  try {
    has_more = phases.advance();
  } catch (...) {
    between_phases_ = std::thread::id();
    throw;
  }
  between_phases_ = std::thread::id();
  return has_more;
}

[[gnu::noinline]] bool OperationQueue::advance_transfers() {
  const bool moved = channel_.messages->advance_transfers(finished_transfers_);
  for (Transfer* transfer : finished_transfers_) {
    transfer->finished = true;
    Operation& owner = *transfer->owner;
    owner.moved = true;
    if (--owner.transfers_left == 0) {
      exchanges_.back()->place = owner.place;
      exchanges_[owner.place] = exchanges_.back();
      exchanges_.pop_back();
      end(owner);
    }
  }
  const bool finished_any = !finished_transfers_.empty();
  finished_transfers_.clear();
  if (moved) {
    backlog_stalled_since_.reset();
  }
  return moved || finished_any;
}

void OperationQueue::end(Operation& operation, std::optional<Error> error) {
  monitor_.end_waits();
  if (error) {
    operation.error = std::move(error);
  } else if (!operation.error && !operation.holdings.stand_ins.empty()) [[unlikely]] {
    deliver(operation);
  }
  operation.holdings.resizers.clear();
  if (trace_) [[unlikely]] {
    const TimePoint now = Trace::now();
    const TimePoint start =
        operation.transfers.empty()
            ? std::max(operation.traced_start, std::exchange(last_traced_collective_, now))
            : operation.traced_start;
    trace_->record(trace_row_, operation, start, now);
  }
  if (operation.is_async()) {
    operation.state.store(Operation::State::ended, std::memory_order_relaxed);
    unsettled_.push_back(std::move(operation.keep_alive));
  } else {
    operation.state.store(Operation::State::complete, std::memory_order_release);
  }
}

std::shared_ptr<Operation> OperationQueue::take_unsettled() {
  if (unsettled_.empty()) {
    return nullptr;
  }
  std::shared_ptr<Operation> operation = std::move(unsettled_.front());
  unsettled_.pop_front();
  return operation;
}

// Only the wait that runs out first for each peer, since the monitor would learn nothing from the
// rest.
void OperationQueue::add_transfer_stalls(TimePoint now, std::vector<Stall>& stalls) const {
  std::map<std::pair<int, bool>, const Transfer*> oldest;
  const auto deadline_of = [&](const Operation* operation) {
    return operation->stalled_since + operation->own_timeout.value_or(monitor_.timeout());
  };
  for (Operation* exchange : exchanges_) {
    for (Transfer& transfer : exchange->transfers) {
      exchange->moved = std::exchange(transfer.moved, false) || exchange->moved;
    }
    if (std::exchange(exchange->moved, false)) {
      exchange->stalled_since = now;
    }
    for (const Transfer& transfer : exchange->transfers) {
      if (!transfer.finished) {
        const Transfer*& first =
            oldest.try_emplace({transfer.peer, exchange->waiters > 0}, &transfer).first->second;
        first = deadline_of(exchange) < deadline_of(first->owner) ? &transfer : first;
      }
    }
  }
  const Members& members = monitor_.bulletin().members;
  for (const auto& [key, transfer] : oldest) {
    const auto [peer, is_awaited] = key;
    const bool any = peer == any_source && members.size() > 1;
    stalls.push_back({transfer->owner->stalled_since, describe(transfer->signature, peer), 0,
                      any ? members.others() : std::vector{std::max(peer, 0)}, any, is_awaited,
                      transfer->owner->own_timeout});
  }
}

[[gnu::noinline]] void OperationQueue::review(TimePoint now, std::vector<Stall> more) {
  if (failure_) {
    return;
  }
  if (first_ != nullptr && std::exchange(first_->moved, false)) {
    first_->stalled_since = now;
  }
  if (!monitor_.has_cause()) {
    if (first_ != nullptr && first_started_) {
      const Call& call = first_->call;
      monitor_.bulletin().history.pin(call);
      const Operation* awaited = first_;
      while (awaited != nullptr && awaited->waiters == 0) {
        awaited = awaited->next;
      }
      more.push_back(
          {first_->stalled_since, fmt::format("#{} {}", call.sequence, describe(call.signature)),
           call.sequence, channel_.collectives->awaited(), false, awaited != nullptr,
           first_->own_timeout || awaited == nullptr ? first_->own_timeout : awaited->own_timeout});
    }
    add_transfer_stalls(now, more);
    if (exchanges_.empty() && channel_.backlog.has_work()) {
      backlog_stalled_since_ = backlog_stalled_since_.value_or(now);
      more.push_back({*backlog_stalled_since_, "a buffered send", 0, channel_.backlog.undelivered(),
                      false, false});
    }
    monitor_.review(more, now);
  }
  const auto stalled_since =
      first_ != nullptr ? std::optional(first_->stalled_since) : std::nullopt;
  if (const std::optional<Error> error = monitor_.verdict(now, stalled_since)) {
    poison(*error);
  }
}

[[gnu::noinline]] void OperationQueue::fail_locally(const std::exception& error) {
  const Members& members = monitor_.bulletin().members;
  const auto* ours = dynamic_cast<const Error*>(&error);
  monitor_.fail(
      ours != nullptr && !ours->ranks().empty()
          ? *ours
          : make_error(ours != nullptr ? ours->code() : ErrorCode::system,
                       fmt::format("{} failed in group \"{}\": {}",
                                   members.describe(members.rank()), members.name(), error.what()),
                       {members.rank()}));
  review(Clock::now());
}

void OperationQueue::poison(const Error& error) {
  if (failure_) {
    return;
  }
  failure_ = error;
  channel_.cancel();
  end_failed_operations();
}

[[gnu::noinline]] bool OperationQueue::end_failed_operations() {
  if (channel_.tear_down() == Teardown::uses_buffers) {
    return false;
  }
  while (first_ != nullptr) {
    end(*std::exchange(first_, first_->next), failure_);
  }
  for (Operation* exchange : std::exchange(exchanges_, {})) {
    end(*exchange, failure_);
  }
  finished_transfers_.clear();
  if (trace_) {
    trace_->flush();
  }
  channel_.wakeup.notify();
  return true;
}

bool OperationQueue::withdraw(Operation& exchange, std::string_view why) {
  const std::size_t before = finished_transfers_.size();
  for (Transfer& transfer : exchange.transfers) {
    if (!failure_ && !transfer.finished && transfer.signature.verb != Verb::send &&
        channel_.messages->withdraw(transfer)) {
      exchange.error =
          make_error(ErrorCode::aborted, fmt::format("{} before a message came for {}", why,
                                                     describe(transfer.signature, transfer.peer)));
      finished_transfers_.push_back(&transfer);
    }
  }
  return finished_transfers_.size() > before;
}

void OperationQueue::put_back(const Transfer& send) {
  if (!failure_) {
    guarded([&] { channel_.messages->put_back(send); });
  }
}

void OperationQueue::cancel_unmatched_receives() {
  for (Operation* exchange : exchanges_) {
    withdraw(*exchange, "the communicator was closed");
  }
  advance();
}

}  // namespace hocket::detail
