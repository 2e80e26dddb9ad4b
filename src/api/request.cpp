#include "hocket/request.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "engine/engine.hpp"
#include "gpu/gpu_work.hpp"
#include "tensor/gpu.hpp"

namespace hocket {

Request::Request(std::shared_ptr<detail::Operation> operation) noexcept
    : operation_(std::move(operation)) {}

Request& Request::operator=(Request&& other) noexcept {
  Request previous(std::move(other));
  operation_.swap(previous.operation_);
  is_picked_ = previous.is_picked_;
  return *this;
}

Request::~Request() {
  if (operation_ && operation_->holdings.borrows && !operation_->engine->is_inherited()) {
    operation_->engine->wait(*operation_);
  }
}

Status Request::wait() {
  wait_for(detail::longest_wait);
  return operation_ ? operation_->status() : Status();
}

bool Request::wait_for(std::chrono::nanoseconds limit) {
  if (!operation_) {
    return true;
  }
  if (!operation_->engine->wait(*operation_, std::clamp(limit, {}, detail::longest_wait))) {
    return false;
  }
  if (!operation_->is_complete()) [[unlikely]] {
    detail::fail(ErrorCode::timeout,
                 "a callback has waited the whole timeout for a request whose own callbacks do not "
                 "return; they may be waiting for each other");
  }
  operation_->engine->report(operation_->error);
  return true;
}

bool Request::cancel() {
  if (operation_ && !operation_->is_complete() && operation_->transfers.size() == 1) {
    operation_->engine->withdraw(*operation_);
  }
  return operation_ && operation_->is_cancelled;
}

void Request::set_timeout(std::optional<std::chrono::nanoseconds> timeout) {
  if (timeout && *timeout < timeout->zero()) {
    detail::refuse("set_timeout: `timeout` is {}, expected zero or more",
                   detail::describe_duration(*timeout));
  }
  if (operation_ && !operation_->is_complete()) {
    operation_->engine->set_own_timeout(
        *operation_, timeout ? std::min(timeout, {detail::longest_wait}) : timeout);
  }
}

void Request::wait_on(const cuda::Stream& stream) {
  if (!try_wait_on(stream)) {
    wait();
  }
}

bool Request::try_wait_on(const cuda::Stream& stream) {
  bool is_ordered = false;
  if (operation_ && operation_->holdings.gpu && !operation_->is_complete()) {
    detail::refuse_capture("wait_on", stream);
    detail::GpuWork& work = *operation_->holdings.gpu;
    operation_->engine->wait_until([&] {
      is_ordered = is_ordered || work.order_before(stream);
      return is_ordered || work.is_staged() || operation_->is_complete();
    });
  }
  return is_ordered || ((!operation_ || operation_->is_complete()) && wait_for({}));
}

bool Request::is_completed() { return !operation_ || operation_->engine->poll(*operation_); }

void Request::on_complete(std::function<void(const Error*)> callback) {
  if (!callback) {
    detail::refuse("on_complete: `callback` is empty");
  }
  if (operation_) {
    operation_->engine->on_complete(*operation_, std::move(callback));
  } else {
    callback(nullptr);
  }
}

void Request::on_complete(std::function<void()> callback) {
  std::function<void(const Error*)> ignoring_error;
  if (callback) {
    ignoring_error = [callback = std::move(callback)](const Error*) { callback(); };
  }
  on_complete(std::move(ignoring_error));
}

}  // namespace hocket
