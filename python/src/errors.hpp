#pragma once

#include <c10/util/Exception.h>

#include <exception>
#include <hocket/error.hpp>

namespace hocket::pytorch {

/// `error` as the exception that torch shows to Python: ValueError for a bad argument,
/// NotImplementedError for an unsupported one, and otherwise DistBackendError.
std::exception_ptr to_torch(const Error& error);

template <class Action>
decltype(auto) with_torch_errors(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    std::rethrow_exception(to_torch(error));
  }
}

template <class... Parts>
[[noreturn]] void fail(ErrorCode code, const Parts&... parts) {
  std::rethrow_exception(to_torch(Error(code, c10::str("hocket: ", parts...))));
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorCode::invalid_argument, parts...);
}

}  // namespace hocket::pytorch
