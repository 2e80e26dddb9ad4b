#pragma once

#include <cstddef>
#include <vector>

#include "algorithms/plan.hpp"
#include "hocket/dtype.hpp"

namespace hocket::detail {

/// Collects steps and works out their dependencies.
///
/// The global order of steps is by stage, then by the order in which they are added. So a message
/// must have one stage at both ends, and all ranks must add their steps in the same sweep.
class PlanBuilder {
 public:
  explicit PlanBuilder(DType dtype) : dtype_(dtype) {}

  void send(int stage, Slice slice, Place from, std::vector<int> to);
  /// For data that a receive of the same stage overwrites.
  void send_before_overwriting(int stage, Slice slice, Place from, std::vector<int> to);
  void receive(int stage, Slice slice, int from, Place into);
  void copy(int stage, Slice slice, Place from, Place into);
  void reduce(int stage, Slice slice, std::vector<Source> sources, Place into);
  void fill_with_identity(int stage, Slice slice, Place into);

  /// Room for a partial result that is written in one stage and read in a later one.
  Place scratch(Slice slice, int written_in, int read_in);

  /// See `Plan::returns_results`.
  void note_returns_results() { returns_results_ = true; }
  void set_contributors(int ranks) { contributors_ = ranks; }

  Plan finish() &&;

 private:
  void add_receive(int stage, Slice slice, ReceiveStep::Action action, std::vector<Source> sources,
                   Place into);

  struct Stage {
    std::vector<SendStep> sends;
    std::vector<ReceiveStep> receives;
  };
  Stage& stage_at(int stage);

  DType dtype_;
  std::vector<Stage> stages_;
  std::size_t scratch_bytes_ = 0;
  std::size_t chunks_ = 1;
  int contributors_ = 1;
  bool returns_results_ = false;
};

}  // namespace hocket::detail
