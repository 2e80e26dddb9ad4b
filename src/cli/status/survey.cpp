#include "cli/status/survey.hpp"

#include <algorithm>
#include <future>
#include <list>
#include <set>

#include "net/dialler.hpp"
#include "net/own_user.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::cli {

namespace {

using namespace std::chrono_literals;
using detail::Connection;

struct Question {
  detail::SocketAddress address;
  detail::Credentials credentials;
  std::string frame;

  std::optional<std::string> answer;
  bool is_refused = false;
};

/// Puts all the questions at once.
void ask(std::vector<Question>& questions, detail::Duration limit) {
  constexpr std::size_t longest_answer = std::size_t{1} << 28U;
  std::promise<void> all_settled;
  std::size_t open = questions.size();
  const auto settle = [&] {
    if (--open == 0) {
      all_settled.set_value();
    }
  };
  std::list<std::shared_ptr<void>> under_way;
  const auto await_answer = [&](Question& question, const std::shared_ptr<Connection>& connection) {
    // Anyone can open a door under any name.
    if (question.address.family() == AF_UNIX && !detail::leads_to_own_user(connection->socket())) {
      question.is_refused = true;
      settle();
      return;
    }
    const auto entry = under_way.insert(under_way.end(), connection);
    const auto finish = [&, entry] {
      under_way.erase(entry);
      settle();
    };
    connection->allow_frames_of(longest_answer);
    connection->set_handlers({.on_frame =
                                  [&question, finish](const std::string& frame, auto) {
                                    question.answer = frame;
                                    finish();
                                  },
                              .on_end = [finish](Connection::Ending, int) { finish(); }});
    connection->send(question.frame);
  };

  detail::EventLoop loop;
  const detail::Liveness liveness(limit);
  loop.run_and_wait([&] {
    for (Question& question : questions) {
      const auto dialler = std::make_shared<detail::Dialler>(
          loop, std::vector{question.address}, question.credentials, liveness,
          detail::Dialler::Handlers{
              .on_connected = [&](const auto& connection) { await_answer(question, connection); },
              .on_refused =
                  [&] {
                    question.is_refused = true;
                    settle();
                  },
              .on_setback = [](int) {}});
      dialler->start();
      under_way.push_back(dialler);
    }
  });
  all_settled.get_future().wait_for(questions.empty() ? 0s : limit);
  loop.run_and_wait([&] { under_way.clear(); });
}

/// Processes that share a group, directly or through others, are one job.
void merge_into(std::vector<JobSurvey>& jobs, const detail::Introduction& introduction) {
  JobSurvey merged{.invitation = introduction.invitation};
  std::set<detail::ProcessId> ids;
  for (const auto& [peer, credentials] : introduction.processes) {
    merged.processes.push_back({peer, credentials});
    ids.insert(peer.id);
  }
  const auto is_known = [&](const JobSurvey::Process& each) { return ids.contains(each.peer.id); };
  std::erase_if(jobs, [&](const JobSurvey& job) {
    if (std::ranges::none_of(job.processes, is_known)) {
      return false;
    }
    std::ranges::remove_copy_if(job.processes, std::back_inserter(merged.processes), is_known);
    merged.invitation = merged.invitation.empty() ? job.invitation : merged.invitation;
    return true;
  });
  jobs.push_back(std::move(merged));
}

}  // namespace

Survey survey_doors(const std::vector<Door>& doors) {
  std::vector<Question> questions;
  questions.reserve(doors.size());
  for (const Door& door : doors) {
    questions.push_back({door.address, detail::status_door_key()});
  }
  ask(questions, 500ms);

  Survey survey;
  const std::uint64_t host = detail::meeting::own_host();
  std::set<int> introduced;
  for (const Question& question : questions) {
    if (const auto answer = detail::decode<detail::Introduction>(question.answer.value_or(""))) {
      merge_into(survey.jobs, *answer);
      for (const auto& [peer, credentials] : answer->processes) {
        introduced.insert(peer.host == host ? peer.pid : 0);
      }
    }
  }
  for (std::size_t index = 0; index < doors.size(); ++index) {
    // One that has ended meanwhile refuses too.
    if (!introduced.contains(doors[index].pid) && !questions[index].answer &&
        is_own_users(doors[index])) {
      (questions[index].is_refused ? survey.pids_of_other_releases : survey.silent_pids)
          .push_back(doors[index].pid);
    }
  }
  std::erase_if(survey.jobs, [](const JobSurvey& job) { return job.processes.empty(); });
  return survey;
}

void collect_reports(std::vector<JobSurvey>& jobs) {
  const std::uint64_t host = detail::meeting::own_host();
  std::vector<Question> questions;
  for (const JobSurvey& job : jobs) {
    for (const JobSurvey::Process& process : job.processes) {
      const bool is_near = process.peer.host == host;
      questions.push_back(
          {is_near ? detail::status_door_of(process.peer) : process.peer.tcp_address,
           is_near ? detail::status_door_key() : process.credentials,
           detail::encode_letter(0, detail::StatusQuestion{})});
    }
  }
  ask(questions, 1200ms);
  auto question = questions.begin();
  for (JobSurvey& job : jobs) {
    for (JobSurvey::Process& process : job.processes) {
      process.report = detail::decode<detail::StatusReport>(question->answer.value_or(""));
      process.has_ended = question->is_refused;
      ++question;
    }
  }
}

}  // namespace hocket::cli
