#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "engine/operation.hpp"
#include "hocket/request.hpp"

namespace hocket::detail {

struct RequestAccess {
  static Request make(std::shared_ptr<Operation> operation) {
    return Request(std::move(operation));
  }
  static Operation* operation_of(const Request& request) { return request.operation_.get(); }
  static bool is_cancelled(const Request& request) {
    return request.operation_ && request.operation_->is_cancelled;
  }
  static std::atomic_ref<bool> is_picked(Request& request) {
    return std::atomic_ref(request.is_picked_);
  }
};

}  // namespace hocket::detail
