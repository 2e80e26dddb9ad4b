#pragma once

#include "hocket/device.hpp"

namespace hocket::detail {

/// While any lives, a GPU's freed scratch stays with us, up to a bound. CUDA would hand it back to
/// the system whenever a stream is synchronised, and map it anew for the next call.
class ScratchLease {
 public:
  explicit ScratchLease(Device gpu);
  ScratchLease(const ScratchLease&) = delete;
  ScratchLease& operator=(const ScratchLease&) = delete;
  ~ScratchLease();

 private:
  int gpu_;
};

}  // namespace hocket::detail
