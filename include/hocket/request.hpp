#pragma once

#include <chrono>
#include <functional>
#include <limits>
#include <memory>

#include "hocket/error.hpp"
#include "hocket/export.hpp"

namespace hocket {

namespace cuda {
class Stream;
}

namespace detail {
class Operation;
struct RequestAccess;
}  // namespace detail

/// As the `from` of a receive: take the first message with the right tag from any rank.
inline constexpr int any_source = -1;
/// As the `tag` of a receive: take the oldest message whatever its tag.
inline constexpr int any_tag = std::numeric_limits<int>::min();

/// Which message a receive took. Other operations leave both at -1.
struct Status {
  int source = -1;
  int tag = -1;
};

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
};

}  // namespace hocket
