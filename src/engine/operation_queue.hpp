#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "engine/data_channel.hpp"
#include "engine/operation.hpp"
#include "engine/trace.hpp"
#include "failure/monitor.hpp"

namespace hocket::detail {

/// The pending operations of a group. It feeds them to the channel in order and ends them, well or
/// badly. It never waits, and is not thread-safe.
class OperationQueue {
 public:
  OperationQueue(Monitor& monitor, DataChannel& channel, std::shared_ptr<Trace> trace);

  /// The group must not be poisoned.
  void add(Operation& operation);
  void add_refused(Verb verb);
  /// For the rest of the channel's routine, which has its number. Nothing else may be pending.
  void adopt(Operation& operation);

  /// Moves whatever can move, and says whether anything did.
  bool advance();
  /// Shows the monitor what has not moved since the last review, along with `more`, and poisons the
  /// group if it says so.
  void review(TimePoint now, std::vector<Stall> more = {});
  /// Ends every pending operation with `error`, once the channel has let go of their buffers.
  void poison(const Error& error);
  /// Ends the operations that consist of receives which no message has matched.
  void cancel_unmatched_receives();
  /// The same for one, as of the next `advance`. Says whether it had any.
  bool withdraw(Operation& exchange, std::string_view why);
  void put_back(const Transfer& send);
  /// Fails the group in this rank's name, unless `error` names others.
  void fail_locally(const std::exception& error);

  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  [[nodiscard]] bool has_operations() const { return first_ != nullptr || !exchanges_.empty(); }
  [[nodiscard]] bool has_work() const {
    return has_operations() || !unsettled_.empty() || (!failure_ && channel_.backlog.has_work());
  }
  /// Whether a call could go round the queue unnoticed.
  [[nodiscard]] bool may_be_bypassed() const { return !failure_ && !trace_ && !has_work(); }
  /// An async operation that has ended, for the engine to settle. Null if there is none.
  std::shared_ptr<Operation> take_unsettled();
  [[nodiscard]] bool has_unsettled() const { return !unsettled_.empty(); }
  /// Safe without the lock.
  [[nodiscard]] bool is_between_phases_on_this_thread() const {
    return between_phases_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

  /// Runs `action`, and fails the group if it throws.
  template <class Action>
  void guarded(const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      fail_locally(error);
    }
  }

 private:
  bool advance_collectives();
  bool advance_phases(Phases& phases);
  bool advance_transfers();
  void end(Operation& operation, std::optional<Error> error = {});
  bool end_failed_operations();
  void add_transfer_stalls(TimePoint now, std::vector<Stall>& stalls) const;

  Monitor& monitor_;
  DataChannel& channel_;
  std::shared_ptr<Trace> trace_;
  int trace_row_ = 0;
  TimePoint last_traced_collective_;

  Operation* first_ = nullptr;  ///< The collectives, linked in order.
  Operation* last_ = nullptr;
  bool first_started_ = false;
  std::atomic<std::thread::id> between_phases_;
  std::vector<Operation*> exchanges_;  ///< The operations that are sends and receives.
  std::vector<Transfer*> finished_transfers_;
  std::optional<TimePoint> backlog_stalled_since_;
  std::deque<std::shared_ptr<Operation>> unsettled_;
  std::optional<Error> failure_;
};

}  // namespace hocket::detail
