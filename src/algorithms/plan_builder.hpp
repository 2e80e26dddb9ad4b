#pragma once

#include <cstddef>
#include <variant>
#include <vector>

#include "algorithms/plan.hpp"

namespace hocket::detail {

/// In which turn each of a circle of `size` sends to the one `distance` ahead of it. The distances
/// go 1, -1, 2, -2 and so on. In plain order, two senders that once met at a port would move on
/// together and meet at every later one.
constexpr int turn_for(int distance, int size) {
  return 2 * distance <= size ? (2 * distance) - 1 : 2 * (size - distance);
}

/// Collects steps and works out their dependencies.
///
/// The global order of a round's steps is by turn, then by stage, then as they are added. So a
/// message must have one turn and one stage at both ends, and all ranks must add their steps in the
/// same sweep. A stage is a lag, and a step that names no turn has turn 0.
class PlanBuilder {
 public:
  explicit PlanBuilder(std::size_t partial_bytes) : partial_bytes_(partial_bytes) {}

  void send(int stage, Slice slice, Place from, std::vector<int> to);
  /// For data that a receive of the same stage overwrites.
  void send_before_overwriting(int stage, Slice slice, Place from, std::vector<int> to);
  void receive(int stage, Slice slice, int from, Place into);
  void copy(int stage, Slice slice, Place from, Place into);
  void reduce(int stage, Slice slice, std::vector<Source> sources, Place into);
  void fill_with_identity(int stage, Slice slice, Place into);

  // Between hosts. Turns count from 1, or are 0 for a steady stream.
  void send_in_turn(int stage, int turn, Slice slice, Place from, int to,
                    Pace pace = Pace::in_turn);
  void receive_in_turn(int stage, int turn, Slice slice, int from, Place into);
  void reduce_after_turns(int stage, Slice slice, std::vector<Source> sources, Place into);

  /// Room for a partial result that is written in one stage and read in that or a later one.
  Place scratch(Slice slice, int written_in, int read_in);
  /// The same for a rank's own values, or finished ones.
  Place staging(Slice slice, int written_in, int read_in);

  /// See `Plan::returns_results`.
  void note_returns_results() { plan_.returns_results = true; }
  void set_contributors(int ranks) { plan_.contributors = ranks; }
  void set_share_of_port(double share) { plan_.share_of_port = share; }

  Plan finish() &&;

 private:
  struct Entry {
    int turn;
    std::variant<SendStep, ReceiveStep> step;
  };

  void add_receive(int stage, int turn, Slice slice, ReceiveStep::Action action,
                   std::vector<Source> sources, Place into);

  std::size_t partial_bytes_;  ///< Of an element in scratch memory.
  std::vector<Entry> entries_;
  Plan plan_;
};

}  // namespace hocket::detail
