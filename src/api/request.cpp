#include "hocket/request.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "engine/engine.hpp"

namespace hocket {

Request::Request(std::shared_ptr<detail::Operation> operation) noexcept
    : operation_(std::move(operation)) {}

Request& Request::operator=(Request&& other) noexcept {
  Request previous(std::move(other));
  operation_.swap(previous.operation_);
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
  operation_->engine->report(*operation_);
  return true;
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
