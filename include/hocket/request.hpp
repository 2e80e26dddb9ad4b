#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "hocket/error.hpp"
#include "hocket/export.hpp"
#include "hocket/status.hpp"

namespace hocket {

namespace cuda {
class Stream;
}

namespace detail {
class Operation;
struct RequestAccess;
}  // namespace detail

/// An operation under way. It makes progress whether or not anyone waits.
///
/// A request keeps its tensors alive, so it may be dropped. If the operation uses the caller's own
/// memory (a container, a value or `Tensor::from_blob`), the destructor waits for it instead. An
/// error that nobody collects is thrown by the communicator's next call or by `close()`.
class HOCKET_API Request {
 public:
  /// A request that has completed.
  Request() noexcept = default;
  Request(Request&&) noexcept = default;
  /// Lets go of the present operation as the destructor would.
  Request& operator=(Request&& other) noexcept;
  ~Request();

  /// Blocks until the operation completes, and throws its error if it failed. May be repeated.
  Status wait();

  /// Like `wait()`, but returns false if `limit` passes first. The operation goes on.
  bool wait_for(std::chrono::nanoseconds limit);

  /// Withdraws a receive that no message has matched, and says whether it could. `wait()` then
  /// throws `aborted`, but the group stays healthy. Any other operation, or a batch of several,
  /// goes on.
  bool cancel();

  /// From now on the operation has this timeout, or with none the communicator's again. A receive
  /// that is posted long ahead of its message wants `nanoseconds::max()`.
  void set_timeout(std::optional<std::chrono::nanoseconds> timeout);

  /// Makes work queued on `stream` from now on wait for the operation. If NCCL carries it, this
  /// returns once NCCL has taken it; a later failure stops the GPU for this process, and is thrown
  /// by `wait()` or the next call. If it goes through host memory, this is `wait()`.
  void wait_on(const cuda::Stream& stream);

  /// Like `wait_on()`, but returns false where that would wait for work in host memory.
  [[nodiscard]] bool try_wait_on(const cuda::Stream& stream);

  /// Whether the operation has ended, well or badly, so that `wait()` would not block.
  [[nodiscard]] bool is_completed();

  /// Runs `callback` once when the operation completes, on whichever thread completes it, or at
  /// once if it already has. The callback may take no argument, or a `const Error*` that is null on
  /// success. It should be brief; an exception that leaves it is printed and dropped.
  void on_complete(std::function<void(const Error*)> callback);
  void on_complete(std::function<void()> callback);

 private:
  friend class Communicator;
  friend struct detail::RequestAccess;
  explicit Request(std::shared_ptr<detail::Operation> operation) noexcept;

  std::shared_ptr<detail::Operation> operation_;
  bool is_picked_ = false;  // By `wait_any`.
};

/// Blocks until one of `requests` has ended, and returns its index or throws its error. It passes
/// over those that it has given before and those that were cancelled, and refuses if that is all.
/// They may be of different communicators.
HOCKET_API std::size_t wait_any(std::span<Request> requests);
/// The same for requests that lie apart, but empty if `limit` passes first.
HOCKET_API std::optional<std::size_t> wait_any_for(std::span<Request* const> requests,
                                                   std::chrono::nanoseconds limit);
/// Blocks until all have ended, and throws the first error of one that was not cancelled.
HOCKET_API void wait_all(std::span<Request> requests);

}  // namespace hocket
