#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "base/errors.hpp"
#include "engine/helper.hpp"
#include "engine/inbox.hpp"
#include "engine/operation_queue.hpp"
#include "engine/waiting.hpp"
#include "engine/yield_judge.hpp"

namespace hocket::detail {

/// Lends threads to a group's operation queue. Whichever thread waits does the work, for all
/// pending operations and not just its own, so a blocking call involves no other thread. A helper
/// steps in when nobody waits. Thread-safe.
class Engine {
 public:
  Engine(Monitor& monitor, DataChannel& channel, std::shared_ptr<Trace> trace,
         std::shared_ptr<HelperPool> helpers);

  /// `self` shares ownership of whatever owns the engine, the monitor and the channel.
  void set_owner(const std::shared_ptr<Engine>& self) { self_ = self; }

  [[nodiscard]] std::shared_ptr<Operation> make_async() const;
  /// Both throw if the call is refused or the group has failed or closed.
  void run(Operation& operation);
  /// Shortcuts for `run`. Each returns false, having done nothing, if the call must go the long
  /// way.
  bool try_to_repeat(const PlainCall& plain);
  bool try_to_pass(Transfer& transfer);
  /// The same for `submit`. If the call takes more than a moment, `rest` becomes its operation.
  bool try_to_repeat(const PlainCall& plain, Duration wait, std::shared_ptr<Operation>& rest);
  /// Works on it for up to `wait`.
  void submit(const std::shared_ptr<Operation>& operation, Duration wait);
  /// Uses up a sequence number for a collective with bad arguments.
  void count_refused(Verb verb);

  /// Says whether the operation completed within `limit`. Does not throw its error. In a
  /// callback, it is also true once the operation's own callbacks have taken the whole timeout.
  bool wait(Operation& operation, Duration limit = longest_wait);
  /// Says whether one of them completed within `limit`.
  bool wait_any(std::span<Operation* const> operations, Duration limit, Patience patience);
  /// Does a probe if that needs no wait. Throws if the group has failed or closed.
  bool peek(Transfer& probe);
  bool poll(Operation& operation);
  /// Works on whatever is pending, for up to `limit`.
  void work_for(Duration limit);
  void set_own_timeout(Operation& operation, std::optional<Duration> timeout);
  /// Takes back the operation's receives that no message has matched, and says whether it had any.
  bool withdraw(Operation& operation);
  void put_back(const Transfer& send);
  void on_complete(Operation& operation, std::function<void(const Error*)> callback);
  /// Throws an operation's error, if it has one.
  void report(const std::optional<Error>& error);

  /// `reason` is this rank's own failure, if it has one.
  void abort(const std::optional<Error>& reason = {});
  /// Throws if the group has failed or closed.
  void check_healthy();
  /// Runs `action` under the lock for a user. Throws if the group has closed.
  void while_open(const std::function<void()>& action);
  // For the network thread, which never waits for a group.
  void leave_news(Inbox::News news) { inbox_.add(std::move(news)); }
  /// Has the news acted on: here if the group is idle, or else by the thread that is at work in it.
  /// That may be just leaving, so this must be repeated until it is true.
  bool try_to_deliver_news();
  /// Calls `done` under the lock whenever there may be news, until it says so or `limit` passes.
  bool wait_until(const std::function<bool()>& done, Duration limit = longest_wait);

  /// Takes no more calls, and finishes those that are pending within `limit` and the timeout.
  /// Returns the group's error if no caller has had it. Once only.
  std::optional<Error> close(Duration limit);

  [[nodiscard]] bool is_on_helper() const;
  /// Whether this is a forked child's copy, which must not be touched.
  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }
  void check_not_in_function() const {
    if (queue_.is_between_phases_on_this_thread()) {
      refuse("the function of a reduction cannot call its own communicator");
    }
  }
  void check_not_inherited() const {
    if (is_inherited()) [[unlikely]] {
      refuse("a communicator cannot be used in a forked child of the process that made it");
    }
  }

 private:
  class Caller;

  void check_open() const;
  void accept(Operation& operation);
  void admit_gpu_work(Operation& operation);
  template <class Done>
  bool drive(const Done& done, Patience patience, Duration limit = longest_wait);
  template <class Done>
  bool sleep_unless_moving(const Done& done, Duration limit);
  void read_news();
  void note_wait(TimePoint from, TimePoint until);
  bool step();
  void review(TimePoint now);
  std::optional<Helper::Rest> help();
  Helper::Rest prepare_to_rest();
  [[nodiscard]] bool needs_polling() const;
  void leave_work_to_helper();
  void stand_in();
  void take_error_as_reported();

  // shortcuts.cpp
  [[nodiscard]] bool has_clear_way() const;
  /// Polls for a moment, with the lock held. It gives way to other threads and to news.
  template <class Ended, class HowToIdle>
  void linger(const Ended& has_ended, const HowToIdle& idling);
  template <class HandOver>
  bool repeat(const PlainCall& plain, const HandOver& hand_over);
  void go_on_in_queue(Operation& operation, const Call& call, Duration wait);

  // closing.cpp
  bool has_drained(TimePoint closing_since);
  void warn_of_unreceived();

  // completion.cpp
  void settle();
  static void call_back(const Operation::Callback& callback, const Operation& operation);
  static bool is_in_callback();
  void run_callbacks(Operation& operation, std::vector<Operation::Callback>& called);
  /// If all the group's threads are stuck in callbacks for the timeout, fails it, and has another
  /// thread deliver the error.
  void watch_callbacks();

  Monitor& monitor_;
  DataChannel& channel_;
  FutexEvent& wakeup_;
  OperationQueue queue_;
  YieldJudge yield_judge_;
  unsigned generation_ = fork_generation();
  std::weak_ptr<Engine> self_;

  HandoffMutex mutex_;
  Inbox inbox_;
  int callers_ = 0;  ///< User threads that are driving.
  int helpers_ = 0;  ///< The helper, if it is.
  int stand_ins_ = 0;
  int in_callbacks_ = 0;  ///< Those of all three that are running a callback instead.
  Duration stuck_for_{};
  bool is_watching_callbacks_ = false;
  int sleepers_ = 0;  ///< Threads of this process on the wakeup.
  TimePoint next_review_;
  bool reported_ = false;
  bool flushed_for_callbacks_ = false;
  bool closing_ = false;
  bool closed_ = false;
  std::optional<Stall> closing_stall_;
  Helper helper_;
};

}  // namespace hocket::detail
