#pragma once

#include <string_view>
#include <vector>

#include "base/bell.hpp"
#include "base/descriptor.hpp"
#include "call/call.hpp"
#include "engine/operation.hpp"
#include "hocket/tensor.hpp"
#include "mesh/messages.hpp"

namespace hocket::detail {

enum class Progress { stalled, moved, finished };

/// Where a stalled thread starts on its way from spinning to sleeping.
enum class Idling {
  spin,
  spin_briefly,  ///< Other ranks could use this core, but not those that are awaited.
  yield,
  sleep,  ///< A thread of the channel's own is at work, and could use the core.
};

/// How far a cancelled channel has got with stopping.
enum class Teardown { uses_buffers, busy, done };

/// Moves the data of one group. No member may block: the engine owns waiting, deadlines and
/// failure, and calls the channel from one thread at a time. An exception from any member but
/// `admit_operation` fails the group.
class DataChannel {
 public:
  virtual ~DataChannel() = default;

  /// Sees each operation on the caller's thread, in the order of calls. Throws `unsupported` for
  /// one that this channel cannot carry. Nothing has been sent yet.
  virtual void admit_operation(Operation& /*operation*/) {}

  // Collectives run one at a time, in order. The call outlives its run.
  virtual void start(const Call& call) = 0;
  virtual Progress advance() = 0;
  /// The ranks that the present collective needs next.
  virtual std::vector<int> awaited() = 0;

  // Sends and receives run side by side.
  virtual void post(Transfer& transfer) = 0;
  /// Appends the transfers that have finished, and says whether anything moved.
  virtual bool advance_transfers(std::vector<Transfer*>& finished) = 0;
  /// Takes back a receive, unless a message has matched it.
  virtual bool withdraw(Transfer& receive) = 0;
  /// Whether `advance_transfers` has work that belongs to no pending transfer.
  [[nodiscard]] virtual bool has_backlog() const = 0;
  /// The ranks that would lose data of finished calls if this process ended now.
  virtual std::vector<int> undelivered() = 0;

  /// How the present stall is best spent.
  [[nodiscard]] virtual Idling idling() const = 0;
  /// The engine sleeps on this.
  virtual Bell& bell() = 0;
  /// See to it that the bell rings when whatever just stalled can move.
  virtual void prepare_to_sleep() = 0;
  /// The group has failed or closed: stop all work.
  virtual void cancel() = 0;
  /// Polled after `cancel`, for channels that cannot stop at once. It is `done` within a bound.
  virtual Teardown tear_down() noexcept { return Teardown::done; }
  /// The last call, once that is done: let go of the network. Tasks on the mesh's loop still run.
  virtual void close() = 0;

  /// Memory for `Communicator::shared_empty`, which every rank is calling.
  virtual Tensor allocate_shared(const Sizes& sizes, DType dtype) = 0;
  /// How data travels to `peer`, for people: "shm", "tcp" and so on.
  [[nodiscard]] virtual std::string_view transport_to(int peer) const = 0;

  // From the control plane.
  virtual void on_message(int peer, const Message& message, Descriptor attached) = 0;
  virtual void on_stream(int peer, Traffic traffic, Descriptor socket) = 0;
};

}  // namespace hocket::detail
