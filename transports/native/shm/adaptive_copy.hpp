#pragma once

#include <cstddef>

#include "kernels/copy.hpp"

namespace hocket::detail {

/// Copies payloads into memory that other cores read, with whichever kind of store is quicker.
///
/// If writer and readers share a cache, ordinary stores are. If not, each line must first be taken
/// back from a distant cache, and streaming through memory is twice as fast. A virtual machine
/// hides which it is, and moves its cores about, so now and then both ways are timed.
class AdaptiveCopy {
 public:
  void operator()(std::byte* to, const std::byte* from, std::size_t bytes);

 private:
  unsigned turn_ = 0;
  int votes_for_streaming_ = 0;
  double cached_cost_ = 0;
};

}  // namespace hocket::detail
