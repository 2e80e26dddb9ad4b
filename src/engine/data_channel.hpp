#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/futex_event.hpp"
#include "call/call.hpp"
#include "engine/operation.hpp"

// What moves the data of one group. Nothing here may block: the engine owns waiting, deadlines and
// failure, and calls from one thread at a time. An exception fails the group.

namespace hocket::detail {

enum class Progress { stalled, moved, finished };

/// Where a stalled thread starts on its way from spinning to sleeping.
enum class Idling {
  spin,
  spin_briefly,  ///< Other ranks could use this core, but not those that are awaited.
  yield,
  poll,   ///< Nothing will wake it, so it yields and then takes short naps.
  sleep,  ///< A thread of the channel's own is at work, and could use the core.
};

/// How far a cancelled channel has got with stopping.
enum class Teardown { uses_buffers, busy, done };

/// A small collective that has run before, reduced to what must be done again. It needs no queue.
class Routine {
 public:
  virtual ~Routine() = default;

  /// For the engine to number, before the first `advance`.
  Call& call() { return call_; }
  /// Says whether it has finished. Whatever is wrong only stalls it.
  virtual bool advance() = 0;
  [[nodiscard]] virtual Idling idling() const = 0;

 private:
  Call call_;
};

/// Runs collectives one at a time, in order.
class CollectiveRunner {
 public:
  virtual ~CollectiveRunner() = default;

  /// The call outlives its run, and is changed only by its own resizer.
  virtual void start(Call& call) = 0;
  virtual Progress advance() = 0;
  /// The ranks that the present collective needs next.
  virtual std::vector<int> awaited() = 0;
  /// How the present stall is best spent.
  [[nodiscard]] virtual Idling idling() const = 0;

  /// Between collectives: a routine that is set up for `plain`, or null.
  virtual Routine* find_routine(const PlainCall& /*plain*/) { return nullptr; }
  /// Like `start`, but goes on from where that routine has got to. `call` is a copy of its own.
  virtual void take_over(Call& /*call*/) {}
};

enum class Attempt { done, too_early, unsuitable };

/// Carries sends and receives side by side.
class MessageCarrier {
 public:
  virtual ~MessageCarrier() = default;

  virtual void post(Transfer& transfer) = 0;
  /// Appends the transfers that have finished, and says whether anything moved.
  virtual bool advance_transfers(std::vector<Transfer*>& finished) = 0;
  /// Takes back a receive or a probe, unless a message has matched it.
  virtual bool withdraw(Transfer& receive) = 0;
  /// Does all of a probe if its message has come, and says whether it had.
  virtual bool peek(Transfer& probe) = 0;
  /// Copies a message that was received from `send.peer`, to be matched again before any other.
  virtual void put_back(const Transfer& send) = 0;
  /// While nothing is pending: does all of a small transfer with a named peer and tag, or none.
  virtual Attempt attempt(Transfer& /*transfer*/) { return Attempt::unsuitable; }
};

/// What calls have left behind them.
class Backlog {
 public:
  virtual ~Backlog() = default;

  /// Whether `advance_transfers` has work that belongs to no pending transfer.
  [[nodiscard]] virtual bool has_work() const = 0;
  /// The ranks that would lose data of finished calls if this process ended now.
  virtual std::vector<int> undelivered() = 0;
  /// The sends that have reached this rank and met no receive, with `peer` as their source. Only
  /// while no transfer is pending.
  virtual std::vector<Transfer> unreceived() = 0;
};

/// One level of a channel, as far as waiting and stopping go. Each hears of both for itself.
class ChannelLayer {
 public:
  virtual ~ChannelLayer() = default;

  /// Sees each operation with data on a GPU, on the caller's thread and in the order of calls. An
  /// exception only refuses that operation.
  virtual void admit_gpu_work(Operation& /*operation*/) {}
  /// See to it that the wakeup is notified when whatever just stalled can move.
  virtual void prepare_to_sleep() {}
  /// The group has failed or closed: stop all work.
  virtual void cancel() = 0;
  /// Polled after `cancel`, for layers that cannot stop at once. It is `done` within a bound.
  virtual Teardown tear_down() noexcept { return Teardown::done; }
  /// The last call, once that is done: let go of the network. Tasks on the mesh's loop still run.
  virtual void close() = 0;
};

/// Which layer does each job.
struct Carriers {
  CollectiveRunner* collectives = nullptr;
  MessageCarrier* messages = nullptr;
};

/// A stack of layers. The bottom one can do every job, and those above take over what they are for.
class DataChannel : public Carriers {
 public:
  /// `bottom` must outlive the channel.
  template <class Bottom>
  explicit DataChannel(Bottom& bottom)
      : Carriers{&bottom, &bottom},
        backlog(bottom),
        wakeup(bottom.wakeup()),
        bottom_(&bottom),
        layers_{&bottom} {}
  DataChannel(const DataChannel&) = delete;
  ~DataChannel();

  void push(std::unique_ptr<ChannelLayer> layer);

  /// Vendors' libraries must be polled, whereas the bottom layer notifies the wakeup.
  [[nodiscard]] bool has_upper_layer_at_work() const { return collectives != bottom_; }

  // Each goes to every layer, from the bottom up.
  void admit_gpu_work(Operation& operation);
  void prepare_to_sleep();
  void cancel();
  Teardown tear_down() noexcept;
  void close();

  Backlog& backlog;
  FutexEvent& wakeup;  ///< The engine sleeps on this.

 private:
  const CollectiveRunner* bottom_;
  std::vector<ChannelLayer*> layers_;
  std::vector<std::unique_ptr<ChannelLayer>> pushed_;
};

}  // namespace hocket::detail
