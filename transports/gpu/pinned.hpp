#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "hocket/cuda.hpp"

namespace hocket::detail {

/// Pinned memory for reuse. Pinning takes milliseconds and unpinning waits for the GPU, so nothing
/// is freed before the pool is.
class PinnedPool {
 public:
  std::byte* take(std::size_t bytes, Device gpu);
  /// With the size that it was taken with. No copy may still be using it.
  void give_back(std::byte* buffer, std::size_t bytes);
  [[nodiscard]] bool is_empty() const { return blocks_.empty(); }

 private:
  std::vector<Tensor> blocks_;
  std::map<std::size_t, std::vector<std::byte*>> idle_;  ///< By size.
};

}  // namespace hocket::detail
