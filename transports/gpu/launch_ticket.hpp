#pragma once

#include <cstdint>
#include <utility>

#include "hocket/device.hpp"

namespace hocket::detail {

/// A collective's place among those of all groups that have yet to be launched on one GPU.
///
/// NCCL's kernels of two groups can wait for each other unless all ranks launch them in one order.
/// That is the order of calls, though a launch may come much later, and on any thread.
class LaunchTicket {
 public:
  explicit LaunchTicket(Device gpu);
  LaunchTicket(const LaunchTicket&) = delete;
  LaunchTicket& operator=(const LaunchTicket&) = delete;
  ~LaunchTicket();

  /// Whether all earlier tickets for the GPU are gone.
  [[nodiscard]] bool is_first() const;

 private:
  std::pair<int, std::uint64_t> place_;
};

}  // namespace hocket::detail
