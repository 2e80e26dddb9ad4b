#include "errors.hpp"

namespace hocket::pytorch {

std::exception_ptr to_torch(const Error& error) {
  const c10::SourceLocation origin{"hocket", "hocket", 0};
  switch (error.code()) {
    case ErrorCode::invalid_argument:
      return std::make_exception_ptr(c10::ValueError(origin, error.what()));
    case ErrorCode::unsupported:
      return std::make_exception_ptr(c10::NotImplementedError(origin, error.what()));
    default:
      return std::make_exception_ptr(c10::DistBackendError(origin, error.what()));
  }
}

}  // namespace hocket::pytorch
