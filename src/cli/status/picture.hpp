#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "cli/status/stragglers.hpp"
#include "cli/status/survey.hpp"

namespace hocket::cli {

/// Where the ranks of one group stand, and why.
struct GroupPicture {
  enum class State { waiting, running, regrouping, failed, absent, silent, ended };

  /// Ranks that agree.
  struct Line {
    std::vector<int> ranks;
    State state = State::running;
    std::string detail;  ///< The call that they wait in, or the error that they have.
    std::vector<int> awaited;
    detail::Duration waited{};  ///< The longest.
  };

  struct Cause {
    std::string kind;  ///< "late", "silent", "ended", "broken_link", "deadlock" or "straggler".
    std::vector<int> ranks;  ///< Those at fault, as far as they are in the group.
    std::vector<std::string> lines;
  };

  std::string name;
  std::vector<detail::Peer> members;
  std::vector<Line> lines;
  WaitingShares shares;  ///< Only for a group of the whole job, since they are the processes'.
  std::optional<Cause> cause;  ///< If a rank waits, or often does.
};

/// By name.
std::vector<GroupPicture> picture_groups(const JobSurvey& job);

}  // namespace hocket::cli
