#pragma once

#include <string_view>
#include <utility>

#include "call/signature.hpp"

namespace hocket::detail {

/// Keeps every other call of the process away from a `resized` output, which would free the memory
/// that this one is filling.
class Claim {
 public:
  /// Throws `invalid_argument` if another call has it.
  Claim(const void* output, Verb verb, std::string_view name);
  Claim(Claim&& other) noexcept : output_(std::exchange(other.output_, nullptr)) {}
  ~Claim();

 private:
  const void* output_;
};

}  // namespace hocket::detail
