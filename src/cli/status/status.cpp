#include "cli/status/status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/status/picture.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::cli {

namespace {

using Json = nlohmann::ordered_json;
using State = GroupPicture::State;

std::string describe_line(const GroupPicture::Line& line) {
  switch (line.state) {
    case State::waiting:
      return fmt::format("waiting {:.1f} s in {}, for {}",
                         std::chrono::duration<double>(line.waited).count(), line.detail,
                         detail::describe_ranks(line.awaited));
    case State::running:
      return "not waiting in this group";
    case State::regrouping:
      return "in shrink() or grow()";
    case State::failed:
      return "failed with " + line.detail;
    case State::absent:
      return "alive, but has closed this group or has yet to join it";
    case State::silent:
      return "not responding";
    default:
      return "ended";
  }
}

std::string count_of(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

void print_as_text(const Survey& survey) {
  for (const JobSurvey& job : survey.jobs) {
    std::set<std::uint64_t> hosts;
    for (const JobSurvey::Process& process : job.processes) {
      hosts.insert(process.peer.host);
    }
    const std::vector<GroupPicture> groups = picture_groups(job);
    const detail::Peer& first =
        groups.empty() ? job.processes.front().peer : groups.front().members.front();
    fmt::print("job of {} on {}, among them pid {} on {}\n",
               count_of(job.processes.size(), "process", "processes"),
               count_of(hosts.size(), "host", "hosts"), first.pid, first.host_name);
    for (const GroupPicture& group : groups) {
      fmt::print("group \"{}\", {}\n", group.name, count_of(group.members.size(), "rank", "ranks"));
      for (const GroupPicture::Line& line : group.lines) {
        fmt::print("  {}: {}\n", detail::describe_ranks(line.ranks), describe_line(line));
      }
      if (!group.shares.empty()) {
        fmt::print("  time spent waiting lately: {}\n", describe_shares(group.shares));
      }
      for (std::size_t index = 0; group.cause && index < group.cause->lines.size(); ++index) {
        fmt::print("  {:7}{}\n", index == 0 ? "cause:" : "", group.cause->lines[index]);
      }
    }
  }
  for (const int pid : survey.silent_pids) {
    fmt::print("pid {} is not responding: it is stopped\n", pid);
  }
  for (const int pid : survey.pids_of_other_releases) {
    fmt::print("pid {} runs another release of hocket; ask it with that release\n", pid);
  }
}

Json json_of(const GroupPicture& group) {
  constexpr std::array state_names{"waiting", "running", "regrouping", "failed",
                                   "absent",  "silent",  "ended"};
  Json json{{"name", group.name},
            {"members", Json::array()},
            {"states", Json::array()},
            {"cause", nullptr}};
  for (const detail::Peer& member : group.members) {
    json["members"].push_back({{"host", member.host_name}, {"pid", member.pid}});
  }
  for (const auto& [rank, share] : group.shares) {
    json["members"][rank]["waiting_share"] = share / 1000.0;
  }
  for (const GroupPicture::Line& line : group.lines) {
    Json& entry = json["states"].emplace_back(
        Json{{"ranks", line.ranks}, {"state", state_names.at(static_cast<int>(line.state))}});
    if (line.state == State::waiting) {
      entry["call"] = line.detail;
      entry["seconds"] = std::chrono::duration<double>(line.waited).count();
      entry["waiting_for"] = line.awaited;
    } else if (line.state == State::failed) {
      entry["error"] = line.detail;
    }
  }
  if (group.cause) {
    json["cause"] = {
        {"kind", group.cause->kind}, {"ranks", group.cause->ranks}, {"text", group.cause->lines}};
  }
  return json;
}

void print_as_json(const Survey& survey) {
  Json json{{"jobs", Json::array()},
            {"silent_pids", survey.silent_pids},
            {"pids_of_other_releases", survey.pids_of_other_releases}};
  for (const JobSurvey& job : survey.jobs) {
    Json& groups = json["jobs"].emplace_back()["groups"] = Json::array();
    for (const GroupPicture& group : picture_groups(job)) {
      groups.push_back(json_of(group));
    }
  }
  fmt::print("{}\n", json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

/// A rank that is stopped cannot name its job, so all are surveyed and then sifted.
void keep_only_what_descends_from(int ancestor, Survey& survey) {
  const std::uint64_t host = detail::meeting::own_host();
  const auto is_unrelated = [&](int pid) { return !descends_from(pid, ancestor); };
  std::erase_if(survey.jobs, [&](const JobSurvey& job) {
    return std::ranges::all_of(job.processes, [&](const JobSurvey::Process& process) {
      return process.peer.host != host || is_unrelated(process.peer.pid);
    });
  });
  std::erase_if(survey.silent_pids, is_unrelated);
  std::erase_if(survey.pids_of_other_releases, is_unrelated);
}

[[noreturn]] void explain_that_there_is_none(std::optional<int> pid) {
  constexpr std::string_view reach =
      "a job answers from the end of init(), to its own user in its own network namespace";
  if (!pid) {
    detail::refuse("no job of this user's is running on this host; {}", reach);
  }
  if (!std::filesystem::exists(fmt::format("/proc/{}", *pid))) {
    detail::refuse("there is no process with pid {}", *pid);
  }
  detail::refuse("pid {} is neither a rank nor the launcher of a job that answers; {}", *pid,
                 reach);
}

}  // namespace

int run_status(std::optional<int> pid, bool as_json) {
  std::vector<Door> doors = find_doors();
  std::erase_if(doors, std::not_fn(is_own_users));
  Survey survey = survey_doors(doors);
  if (pid) {
    keep_only_what_descends_from(*pid, survey);
  }
  if (survey.jobs.empty() && survey.silent_pids.empty() && survey.pids_of_other_releases.empty()) {
    explain_that_there_is_none(pid);
  }
  collect_reports(survey.jobs);
  as_json ? print_as_json(survey) : print_as_text(survey);
  return 0;
}

}  // namespace hocket::cli
