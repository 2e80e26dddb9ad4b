#pragma once

#include <memory>
#include <utility>

#include "hocket/request.hpp"

namespace hocket::detail {

struct RequestAccess {
  static Request make(std::shared_ptr<Operation> operation) {
    return Request(std::move(operation));
  }
  static Operation* operation_of(const Request& request) { return request.operation_.get(); }
  static bool is_cancelled(const Request& request) { return request.is_cancelled_; }
  static bool& is_picked(Request& request) { return request.is_picked_; }
};

}  // namespace hocket::detail
