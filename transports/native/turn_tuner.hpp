#pragma once

#include <cstdint>

#include "algorithms/cutting.hpp"
#include "algorithms/topology.hpp"
#include "call/call.hpp"

namespace hocket::detail {

/// Fits the length of a turn to the network. A slow port needs short ones, or its buffer overflows,
/// and a fast one long ones, or the processor is the limit.
///
/// Plans must be cut alike on all ranks, so now and then a call starts with a phase in which they
/// agree on the rate that they have seen.
class TurnTuner {
 public:
  explicit TurnTuner(const Topology& topology)
      : topology_(topology), medium_(Medium::of(topology)) {}

  [[nodiscard]] const Medium& medium() const { return medium_; }

  /// For each call. All ranks come to one answer.
  bool is_due(const Call& call) { return topology_.host_count() > 2 && count(call); }
  /// The reduction to run before `call`, which lasts until the next.
  const Call& propose(const Call& call, double bytes_per_second);
  /// Once that has run. Says whether the medium has changed.
  bool settle();

 private:
  bool count(const Call& call);

  const Topology& topology_;
  Medium medium_;
  std::uint64_t calls_in_turns_ = 0;
  std::uint64_t bytes_per_second_ = 0;
  Call agreement_;
};

}  // namespace hocket::detail
