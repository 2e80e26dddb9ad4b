#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/rank_processes.hpp"
#include "cli/status/stragglers.hpp"
#include "rendezvous/launchers/reports.hpp"

namespace hocket::cli {

/// What the launcher knows of one start of a job, from its ranks' reports and exits.
class Recovery {
 public:
  explicit Recovery(int ranks) : ranks_(ranks) {}

  /// Returns the ranks that have been left out, and may be running still.
  std::vector<int> hear(const detail::Report& report);
  void note_exit(const Exit& exit);
  void note_replacement(int rank);

  [[nodiscard]] bool takes_newcomers() const { return takes_newcomers_; }
  [[nodiscard]] bool is_waiting_to_join(int rank) const {
    return ranks_[rank].is_replacement && ranks_[rank].pids.empty();
  }
  /// Whether the others have gone on without each rank that has failed.
  [[nodiscard]] bool has_regrouped() const;
  /// And have then finished.
  [[nodiscard]] bool has_healed() const {
    return has_regrouped() && has_finished_after_regrouping_;
  }
  /// Whether every rank that is left in the job has been stopped, so that none can notice.
  [[nodiscard]] bool are_all_stopped() const;
  /// One that has ended, and that another waits to meet.
  [[nodiscard]] std::optional<Exit> find_absentee() const;
  [[nodiscard]] WaitingShares shares() const;

 private:
  /// The latest process with that number.
  struct Rank {
    bool is_replacement = false;
    std::set<int> pids;  ///< Of those that have joined, which may be its children.
    int meetings = 0;
    bool has_regrouped = false;
    std::optional<Exit> exit;
    std::int64_t waited_ns = 0;
    std::int64_t lived_ns = 0;
  };

  std::vector<Rank> ranks_;
  std::map<int, int> rank_of_pid_;
  std::set<int> left_out_;               ///< Pids.
  std::vector<std::set<int>> failures_;  ///< The pids of each that had joined, or should have.
  bool takes_newcomers_ = false;
  bool has_finished_after_regrouping_ = false;
};

/// An invitation from any rank whose job takes newcomers, if one answers within a moment.
std::optional<std::string> fetch_invitation();

}  // namespace hocket::cli
