#pragma once

#include <atomic>
#include <hocket/request.hpp>
#include <memory>
#include <optional>

#include "api/bindings.hpp"
#include "buffers.hpp"

namespace hocket::python {

/// Counts the pending requests of a group that a caller has given up on.
using Doubts = std::atomic<int>;

/// A request with the Python buffers that it uses. If it is dropped early, it lets go of them when
/// the operation ends.
class PyRequest {
 public:
  explicit PyRequest(std::shared_ptr<Doubts> doubts) : doubts_(std::move(doubts)) {}
  PyRequest(PyRequest&& other) noexcept = default;
  ~PyRequest();

  Buffers& buffers() { return *loan_->buffers; }
  /// `enter` starts the operation on the buffers, and runs without the GIL.
  void start(const auto& enter) {
    std::optional<cuda::StreamGuard> ordered;
    if (const std::optional<cuda::Stream>& stream = buffers().stream()) {
      ordered.emplace(*stream);
    }
    gpu_ = buffers().gpu();
    {
      const WithoutGil unlocked;
      loan_->request = enter();
      has_ended_ = detail::has_ended(request());
    }
    if (has_ended_) {
      let_go();
    } else {
      buffers().pin();
    }
  }

  /// Whether it has completed well within `limit`. Throws its error, and at Ctrl-C.
  bool wait_for(Duration limit);
  Status wait();
  [[nodiscard]] bool has_succeeded() const { return detail::has_succeeded(request()); }
  /// For a receive that took the shortcut, and so has no operation to ask.
  void set_status(Status status) { status_ = status; }
  bool is_completed();
  /// Whether `try_wait_on` has come to need no wait, within `limit`.
  bool await_launch(Duration limit);
  [[nodiscard]] bool is_staged() const { return detail::is_staged(request()); }
  /// Where that does not block, or else with `or_wait` on the host. Says whether it did either.
  bool wait_on(nb::handle stream, int device, bool or_wait);
  /// `callback` gets the error or None.
  void on_complete(nb::handle callback);
  void set_timeout(nb::handle timeout);
  /// The caller answers for the buffers from now on, as an allocator that is ordered by streams
  /// does.
  void let_go() { loan_->release(); }
  bool cancel();
  /// Closing will not wait long for it.
  void give_up();

  static std::size_t wait_any(nb::handle requests);
  static void wait_all(nb::handle requests);

  /// Whether this thread is in a callback, which a thread that closes its group would wait for.
  static bool is_calling_back();
  /// Whether any callback of the process has yet to return.
  static bool has_callbacks();

 private:
  /// Shared with callbacks. Once it has no buffers, it needs no GIL.
  struct Loan {
    void release();
    /// For when the operation is first seen to have ended.
    void settle();

    Request request;
    std::optional<Buffers> buffers{std::in_place};
    bool has_buffers = true;
    std::optional<Error> breach;
  };

  Request& request() { return loan_->request; }
  [[nodiscard]] const Request& request() const { return loan_->request; }
  void heed_signals();

  std::shared_ptr<Loan> loan_ = std::make_shared<Loan>();
  Device gpu_;
  std::optional<Status> status_;
  std::shared_ptr<Doubts> doubts_;  ///< Null once moved from.
  bool has_ended_ = true;           ///< As far as is known.
};

nb::object to_python(Status status);
void bind_requests(nb::module_& module);

}  // namespace hocket::python
