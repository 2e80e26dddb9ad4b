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

  Buffers& buffers() { return *buffers_; }
  /// `enter` starts the operation on the buffers, and runs without the GIL.
  void start(const auto& enter) {
    std::optional<cuda::StreamGuard> ordered;
    if (const std::optional<cuda::Stream>& stream = buffers_->stream()) {
      ordered.emplace(*stream);
    }
    gpu_ = buffers_->gpu();
    const bool needs_write_back = buffers_->needs_write_back();
    const WithoutGil unlocked;
    request_ = enter();
    if (needs_write_back) {
      arrange_write_back();
    }
    has_ended_ = detail::has_ended(request_);
  }

  /// Whether it has completed well within `limit`. Throws its error, and at Ctrl-C.
  bool wait_for(Duration limit);
  Status wait();
  bool is_completed();
  /// Whether `try_wait_on` has come to need no wait, within `limit`.
  bool await_launch(Duration limit);
  [[nodiscard]] bool is_staged() const { return detail::is_staged(request_); }
  /// Where that does not block, or else with `or_wait` on the host. Says whether it did either.
  bool wait_on(nb::handle stream, int device, bool or_wait);
  /// `callback` gets the error or None.
  void on_complete(nb::handle callback);
  void set_timeout(nb::handle timeout);
  /// The caller answers for the buffers from now on, as an allocator that is ordered by streams
  /// does.
  void let_go() { buffers_.reset(); }
  /// Closing will not wait long for it.
  void give_up();

  /// Whether this thread is in a callback, which a thread that closes its group would wait for.
  static bool is_calling_back();

 private:
  void arrange_write_back();
  void heed_signals();

  Request request_;
  Device gpu_;
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  std::shared_ptr<Doubts> doubts_;  ///< Null once moved from.
  bool has_ended_ = true;           ///< As far as is known.
};

nb::object to_python(Status status);
void bind_requests(nb::module_& module);

}  // namespace hocket::python
