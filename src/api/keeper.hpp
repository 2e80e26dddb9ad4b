#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "hocket/communicator.hpp"
#include "hocket/error.hpp"

namespace hocket::detail {

/// What `Elastic` is made of, in every language: the last whole copy of a job's state, as bytes,
/// and the way from a group that must change to one in which all have the newest.
class HOCKET_API Keeper {
 public:
  using Bytes = std::span<const std::byte>;
  enum class Occasion { start, newcomers, loss };

  /// Whether this rank was there at the start, and so should `keep` its own state first.
  static bool begin(Communicator& world);
  /// Waits for that. False if a rank was lost, which `regroup` must then heal.
  static bool have_all_finished(Communicator& world);
  /// Closes the group of ranks that have all finished, so that a loss no longer matters.
  static void end(Communicator& world);
  /// Whether a rank was lost, so that `regroup` can help. `thrown` may be another group's.
  static bool has_lost_rank(Communicator& world, const Error* thrown);

  /// All have finished one more. Returns how many the copy is behind.
  std::int64_t count_step() {
    is_step_undone_ = false;
    return ++steps_ - held_.steps;
  }
  /// For the end of the job. Throws if the program has not noticed that its last step was undone.
  void check_last_step_stands() const;
  [[nodiscard]] bool is_behind() const { return steps_ > held_.steps; }
  void keep(Communicator& world, std::span<const Bytes> parts);
  /// They last until the next `keep` or `regroup`.
  [[nodiscard]] std::vector<Bytes> parts() const;

  struct Outcome {
    std::optional<Communicator> world;  ///< If there is a new one, and the old is closed.
    bool must_restore = false;          ///< The program's state is not the copy's.
  };
  /// Throws if this rank is left out, or nobody has a copy.
  Outcome regroup(Communicator& world, Occasion occasion);
  /// Makes a `regroup` on another thread throw.
  void interrupt();

 private:
  /// Copies with equal labels are interchangeable.
  struct Label {
    std::int64_t steps = -1;  ///< Negative if there is no copy.
    std::uint64_t origin = 0;

    bool operator==(const Label&) const = default;
  };

  /// Says whether this rank got another copy.
  bool hand_over(Communicator& world);
  void check_progress(Communicator& world);

  std::vector<std::byte> copy_;
  Label held_;
  std::int64_t steps_ = 0;
  bool is_step_undone_ = false;
  Label held_at_setback_;
  int size_at_setback_ = 0;
  int setbacks_in_a_row_ = 0;

  std::mutex mutex_;
  Communicator* regrouping_ = nullptr;
};

}  // namespace hocket::detail
