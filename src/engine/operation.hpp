#pragma once

#include <atomic>
#include <forward_list>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "call/call.hpp"
#include "hocket/error.hpp"
#include "hocket/tensor.hpp"
#include "tensor/footprint.hpp"

namespace hocket::detail {

class Engine;
class GpuWork;

/// Stands in for a collective whose sizes are not known at first. Its phases run back to back under
/// that collective's number, so no other call can come between them.
class Phases {
 public:
  virtual ~Phases() = default;

  virtual Call& current() = 0;
  /// Moves on from a phase that has finished, and says whether there is another. It may run the
  /// user's function, under the engine's lock.
  virtual bool advance() = 0;
  /// Delivers the result, outside the engine's lock.
  virtual void finish() {}
};

/// The tensors behind an operation's raw pointers.
struct Holdings {
  struct WriteBack {
    Tensor packed;
    Tensor destination;
  };

  /// Contiguous host memory that the channel uses in place of the caller's. It is filled when the
  /// operation's turn comes and emptied as it ends, so that calls still see each other's results.
  struct StandIn {
    Footprint original;
    Tensor packed;
    bool needs_filling;
    bool needs_emptying;
  };

  void fill_stand_ins() {
    for (StandIn& each : stand_ins) {
      if (std::exchange(each.needs_filling, false)) {
        each.original.pack(static_cast<std::byte*>(each.packed.data_ptr()));
      }
    }
  }
  void empty_stand_ins() const {
    for (const StandIn& each : stand_ins) {
      if (each.needs_emptying) {
        each.original.unpack(static_cast<std::byte*>(each.packed.data_ptr()));
      }
    }
  }

  std::unique_ptr<Phases> phases;
  std::forward_list<std::unique_ptr<Resizer>> resizers;  ///< Until it ends.
  std::vector<Tensor> kept;
  std::vector<StandIn> stand_ins;
  bool borrows = false;          ///< Whether it uses memory that it cannot keep alive.
  std::shared_ptr<GpuWork> gpu;  ///< Holds what is on a GPU instead. Null if nothing is.
};

/// One call of the user's: a collective, or some sends and receives. A blocking call has it on the
/// stack, and an async one shares it with its Request.
class Operation {
 public:
  enum class State : std::uint8_t {
    pending,
    ended,         ///< The channel is done with it; an async one has yet to be settled.
    calling_back,  ///< Complete, as far as its own callbacks can tell.
    complete,
  };

  using Callback = std::function<void(const Error*)>;

  Operation() {}  // NOLINT(modernize-use-equals-default): `= default` would zero it twice.

  [[nodiscard]] bool is_async() const { return engine != nullptr; }
  [[nodiscard]] bool is_complete() const {
    const State now = state.load(std::memory_order_acquire);
    return now == State::complete ||
           (now == State::calling_back && settler == std::this_thread::get_id());
  }
  [[nodiscard]] Status status() const {
    for (const Transfer& transfer : transfers) {
      if (transfer.signature.verb != Verb::send) {
        return transfer.status();
      }
    }
    return {};
  }

  // Set by whoever starts it.
  Call call;
  std::optional<PlainCall> plain;  ///< What `call.plain` points to, if async.
  std::span<Transfer> transfers;   ///< Empty for a collective.
  std::vector<Transfer> transfer_storage;
  Holdings holdings;
  std::shared_ptr<Engine> engine;  ///< Only if async.

  // The engine's, under its lock.
  std::atomic<State> state{State::pending};
  std::optional<Error> error;
  std::atomic<bool> is_cancelled = false;  ///< Set before it completes.
  Operation* next = nullptr;
  std::size_t place = 0;  ///< In the list of sends and receives.
  std::size_t transfers_left = 0;
  int waiters = 0;    ///< Threads that are blocked until it completes.
  bool moved = true;  ///< Since the last review.
  TimePoint stalled_since;
  std::optional<Duration> own_timeout;
  TimePoint traced_start;
  std::shared_ptr<Operation> keep_alive;
  std::vector<Callback> callbacks;
  std::thread::id settler;
};

}  // namespace hocket::detail
