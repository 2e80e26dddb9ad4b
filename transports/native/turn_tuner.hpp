#pragma once

#include <cstdint>

#include "algorithms/cutting.hpp"
#include "algorithms/topology.hpp"
#include "call/call.hpp"
#include "native/pacer.hpp"

namespace hocket::detail {

/// Fits the length of a turn to the network. A slow port needs short ones, or its buffer overflows,
/// and a fast one long ones, or the processor is the limit.
///
/// Plans must be cut alike on all ranks, so now and then a call starts with a phase in which they
/// agree on what they have seen.
class TurnTuner {
 public:
  explicit TurnTuner(const Topology& topology)
      : topology_(topology), medium_(Medium::of(topology)) {}

  [[nodiscard]] const Medium& medium() const { return medium_; }

  /// For each call. All ranks come to one answer.
  bool is_due(const Call& call) { return topology_.host_count() > 2 && count(call); }
  /// The reduction to run before `call`, which lasts until the next.
  const Call& propose(const Call& call, const Pacer::Findings& findings);
  /// Once that has run. Says whether the medium has changed.
  bool settle();

 private:
  enum class LongTurns : std::uint8_t { untried, on_trial, kept, dropped };

  bool count(const Call& call);
  void choose_long_turns();

  const Topology& topology_;
  Medium medium_;
  std::uint64_t calls_in_turns_ = 0;
  Pacer::Findings agreed_;
  LongTurns long_turns_ = LongTurns::untried;
  std::uint64_t trial_began_at_ = 0;
  Pacer::Findings at_last_choice_;
  Call agreement_;
};

}  // namespace hocket::detail
