#include "cli/status/picture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "failure/explain.hpp"

namespace hocket::cli {

namespace {

using detail::GroupId;
using detail::Notes;
using detail::ProcessId;
using detail::StatusReport;
using detail::Wait;
using State = GroupPicture::State;

constexpr std::size_t most_processes_described = 8;

/// A survey, with its processes numbered and their groups indexed.
class Findings {
 public:
  explicit Findings(const JobSurvey& job) : processes_(job.processes) {
    for (int number = 0; number < std::ssize(processes_); ++number) {
      numbers_[processes_[number].peer.id] = number;
    }
    for (const JobSurvey::Process& process : job.processes) {
      if (process.report) {
        for (const StatusReport::Group& group : process.report->groups) {
          groups[group.id][process.peer.id] = &group;
        }
      }
    }
  }

  /// One that nobody introduced was not asked, so it is silent.
  int number_of(ProcessId id) {
    const auto [found, is_new] = numbers_.try_emplace(id, static_cast<int>(processes_.size()));
    if (is_new) {
      processes_.push_back({{.id = id, .host_name = "unknown host"}});
    }
    return found->second;
  }
  const JobSurvey::Process& operator[](int number) const { return processes_[number]; }

  /// What each process says of each group.
  std::map<GroupId, std::map<ProcessId, const StatusReport::Group*>> groups;

 private:
  std::vector<JobSurvey::Process> processes_;
  std::unordered_map<ProcessId, int> numbers_;
};

class Painter {
 public:
  Painter(Findings& findings, GroupId id)
      : findings_(findings),
        id_(id),
        accounts_(findings.groups.at(id)),
        group_(*accounts_.begin()->second) {
    for (int rank = 0; rank < std::ssize(group_.members); ++rank) {
      rank_of_[findings_.number_of(group_.members[rank])] = rank;
    }
  }

  GroupPicture paint() {
    GroupPicture picture{group_.name};
    std::map<std::tuple<State, std::string, std::vector<int>>, GroupPicture::Line> folded;
    std::set<int> awaited;
    for (int rank = 0; rank < std::ssize(group_.members); ++rank) {
      const int process = findings_.number_of(group_.members[rank]);
      picture.members.push_back(findings_[process].peer);
      for (const GroupPicture::Line& line : lines_of(process)) {
        GroupPicture::Line& same =
            folded.try_emplace({line.state, line.detail, line.awaited}, line).first->second;
        same.ranks.push_back(rank);
        same.waited = std::max(same.waited, line.waited);
        for (const int other : line.awaited) {
          awaited.insert(findings_.number_of(group_.members[other]));
        }
      }
    }
    for (auto& [key, line] : folded) {
      picture.lines.push_back(std::move(line));
    }
    std::ranges::stable_sort(picture.lines, {}, &GroupPicture::Line::ranks);
    if (!awaited.empty()) {
      picture.cause = diagnose({awaited.begin(), awaited.end()});
    }
    return picture;
  }

  void add_shares(GroupPicture& picture) {
    for (const auto& [process, rank] : rank_of_) {
      if (findings_[process].report) {
        picture.shares[rank] = findings_[process].report->waiting_share;
      }
    }
    const bool is_calm = std::ranges::all_of(
        picture.lines, [](const auto& line) { return line.state == State::running; });
    const std::vector<int> stragglers = find_stragglers(picture.shares);
    if (is_calm && !stragglers.empty()) {
      picture.cause = {"straggler", stragglers};
      for (const int rank :
           std::span(stragglers).first(std::min(stragglers.size(), most_processes_described))) {
        picture.cause->lines.push_back(describe(findings_.number_of(group_.members[rank])) +
                                       " is often late: the others wait for it");
      }
    }
  }

 private:
  [[nodiscard]] const Notes* notes_of(int process) const {
    const auto account = accounts_.find(findings_[process].peer.id);
    return account != accounts_.end() && account->second->notes ? &*account->second->notes
                                                                : nullptr;
  }

  /// Several if its threads wait in several calls.
  std::vector<GroupPicture::Line> lines_of(int process) {
    if (!findings_[process].report) {
      return {{.state = findings_[process].has_ended ? State::ended : State::silent}};
    }
    if (!accounts_.contains(findings_[process].peer.id)) {
      return {{.state = State::absent}};
    }
    if (const Notes* notes = notes_of(process); notes != nullptr && notes->cause) {
      const std::string& error = notes->cause->message;
      return {{.state = notes->follows ? State::regrouping : State::failed,
               .detail = notes->follows ? "" : error.substr(0, error.find('\n'))}};
    }
    std::vector<GroupPicture::Line> lines;
    const std::int64_t now_ns = findings_[process].report->now_ns;
    for (const Wait& wait : std::vector(findings_[process].report->waits)) {
      if (wait.group_id == id_) {
        std::vector<int> others(wait.awaited.size());
        std::ranges::transform(wait.awaited, others.begin(),
                               [&](ProcessId id) { return findings_.number_of(id); });
        lines.push_back({{},
                         State::waiting,
                         wait.call,
                         ranks_among(others),
                         detail::Duration(now_ns - wait.since_ns)});
      }
    }
    return lines.empty() ? std::vector<GroupPicture::Line>(1) : lines;
  }

  [[nodiscard]] std::vector<int> ranks_among(const std::vector<int>& processes) const {
    std::set<int> ranks;
    for (const int process : processes) {
      if (const auto found = rank_of_.find(process); found != rank_of_.end()) {
        ranks.insert(found->second);
      }
    }
    return {ranks.begin(), ranks.end()};
  }

  [[nodiscard]] std::string describe(int process) const {
    const detail::Peer& peer = findings_[process].peer;
    return rank_of_.contains(process) ? detail::Members::describe_member(rank_of_.at(process), peer)
                                      : detail::Members::describe_outsider(peer);
  }

  GroupPicture::Cause diagnose(const std::vector<int>& awaited) {
    const detail::WaitChain chain = detail::follow_waits(
        awaited, [&](ProcessId id) { return findings_.number_of(id); },
        [&](int process) {
          const std::optional<StatusReport>& report = findings_[process].report;
          return report ? std::optional(report->waits) : std::nullopt;
        });
    GroupPicture::Cause cause = chain.is_cycle() ? blame_cycle(chain) : blame_ends(chain);
    // A link within the group has its own line already, unless it is part of a cycle.
    for (std::size_t shown = 0; const auto& [process, wait] : chain.links) {
      if ((chain.is_cycle() || wait.group_id != id_) && shown++ < most_processes_described) {
        cause.lines.push_back(
            fmt::format("{} waits in {}{}", describe(process), wait.call,
                        wait.group_id == id_ ? "" : " of group \"" + wait.group + '"'));
      }
    }
    return cause;
  }

  [[nodiscard]] GroupPicture::Cause blame_cycle(const detail::WaitChain& chain) const {
    std::vector<int> processes;
    std::ranges::transform(chain.links, std::back_inserter(processes),
                           &detail::WaitChain::Link::rank);
    const bool is_link = chain.is_one_collective();
    return {is_link ? "broken_link" : "deadlock",
            ranks_among(processes),
            {is_link ? detail::diagnosis::broken_link : detail::diagnosis::deadlock}};
  }

  [[nodiscard]] GroupPicture::Cause blame_ends(const detail::WaitChain& chain) const {
    GroupPicture::Cause cause{"late", ranks_among(chain.ends)};
    std::vector<int> ends = chain.ends;
    std::ranges::stable_partition(ends, [&](int process) { return !findings_[process].report; });
    if (!findings_[ends.front()].report) {
      cause.kind = findings_[ends.front()].has_ended ? "ended" : "silent";
    }
    for (const int process :
         std::span(ends).first(std::min(ends.size(), most_processes_described))) {
      const JobSurvey::Process& end = findings_[process];
      const char* unheard = end.has_ended ? "has ended" : detail::diagnosis::silent;
      cause.lines.push_back(
          fmt::format("{} {}", describe(process), end.report ? detail::diagnosis::late : unheard));
      if (const Notes* notes = notes_of(process)) {
        cause.lines.push_back("its last calls: " + notes->last_calls);
      }
    }
    if (ends.size() > most_processes_described) {
      cause.lines.push_back(fmt::format("and {} more", ends.size() - most_processes_described));
    }
    return cause;
  }

  Findings& findings_;
  GroupId id_;
  const std::map<ProcessId, const StatusReport::Group*>& accounts_;
  const StatusReport::Group& group_;
  std::unordered_map<int, int> rank_of_;
};

}  // namespace

std::vector<GroupPicture> picture_groups(const JobSurvey& job) {
  Findings findings(job);
  std::vector<GroupPicture> pictures;
  pictures.reserve(findings.groups.size());
  for (const auto& [id, accounts] : findings.groups) {
    Painter painter(findings, id);
    GroupPicture& picture = pictures.emplace_back(painter.paint());
    if (picture.members.size() == job.processes.size() && picture.members.size() > 1) {
      painter.add_shares(picture);
    }
  }
  std::ranges::stable_sort(pictures, {}, &GroupPicture::name);
  return pictures;
}

}  // namespace hocket::cli
