#include "cli/recovery.hpp"

#include <unistd.h>

#include <algorithm>

#include "cli/leftovers.hpp"
#include "cli/status/survey.hpp"
#include "mesh/wait_board.hpp"

namespace hocket::cli {

std::vector<int> Recovery::hear(const detail::Report& report) {
  if (report.rank < 0 || report.rank >= std::ssize(ranks_)) {
    return {};
  }
  Rank& rank = ranks_[report.rank];
  std::vector<int> hung;
  switch (report.kind) {
    case detail::Report::Kind::meeting:
      ++rank.meetings;
      break;
    case detail::Report::Kind::joined:
      rank.pids.insert(report.pid);
      rank_of_pid_[report.pid] = report.rank;
      rank.has_regrouped = rank.is_replacement;
      break;
    case detail::Report::Kind::heals:
      takes_newcomers_ = true;
      break;
    case detail::Report::Kind::regrouped:
      rank.has_regrouped = true;
      for (const int pid : report.left_out) {
        const auto its = rank_of_pid_.find(pid);
        if (left_out_.insert(pid).second && std::ranges::count(report.silent, pid) > 0 &&
            its != rank_of_pid_.end() && ranks_[its->second].pids.contains(pid) &&
            !ranks_[its->second].exit) {
          hung.push_back(its->second);
        }
      }
      break;
    default:
      if (report.lived_ns > rank.lived_ns) {  // The longest of its worlds stands for all.
        rank.lived_ns = report.lived_ns;
        rank.waited_ns = report.waited_ns;
      }
  }
  return hung;
}

void Recovery::note_exit(const Exit& exit) {
  Rank& rank = ranks_[exit.rank];
  rank.exit = exit;
  if (exit.status == 0) {
    has_finished_after_regrouping_ = has_finished_after_regrouping_ || rank.has_regrouped;
  } else if (!is_waiting_to_join(exit.rank)) {
    failures_.push_back(rank.pids);
    failures_.back().insert(exit.pid);  // The others may count it before it reports.
  }
}

void Recovery::note_replacement(int rank) { ranks_[rank] = {.is_replacement = true}; }

bool Recovery::has_regrouped() const {
  return std::ranges::all_of(failures_, [&](const std::set<int>& pids) {
    return std::ranges::any_of(pids, [&](int pid) { return left_out_.contains(pid); });
  });
}

bool Recovery::are_all_stopped() const {
  const auto is_stopped = [](int pid) { return state_of(pid).letter == 'T'; };
  return std::ranges::all_of(ranks_, [&](const Rank& rank) {
    return rank.exit ||
           (rank.pids.empty() ? rank.is_replacement : std::ranges::any_of(rank.pids, is_stopped));
  });
}

std::optional<Exit> Recovery::find_absentee() const {
  int most_meetings = 0;
  for (const Rank& rank : ranks_) {
    most_meetings = std::max(most_meetings, rank.exit || rank.is_replacement ? 0 : rank.meetings);
  }
  const auto absent = std::ranges::find_if(ranks_, [&](const Rank& rank) {
    return rank.exit && !rank.is_replacement && rank.meetings < most_meetings;
  });
  return absent == ranks_.end() ? std::nullopt : absent->exit;
}

WaitingShares Recovery::shares() const {
  WaitingShares shares;
  for (int number = 0; number < std::ssize(ranks_); ++number) {
    if (const Rank& rank = ranks_[number]; rank.lived_ns > 0) {
      shares[number] = detail::WaitBoard::Totals{detail::Duration(rank.waited_ns),
                                                 detail::Duration(rank.lived_ns)}
                           .share();
    }
  }
  return shares;
}

// Each answer lists the whole job, so it asks few at first.
std::optional<std::string> fetch_invitation() {
  std::vector<Door> doors = doors_below(getpid());
  for (std::ptrdiff_t batch = 4; !doors.empty(); batch *= 4) {
    const auto end = doors.begin() + std::min(batch, std::ssize(doors));
    for (const JobSurvey& job : survey_doors({doors.begin(), end}).jobs) {
      if (!job.invitation.empty()) {
        return job.invitation;
      }
    }
    doors.erase(doors.begin(), end);
  }
  return std::nullopt;
}

}  // namespace hocket::cli
