#include "cli/supervisor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/job_environment.hpp"

namespace hocket::cli {

namespace {

using detail::Clock;
using detail::TimePoint;

/// A dying process closes its sockets before its parent is told, so a rank that fails because of
/// it can be seen to end first, by up to about this much.
constexpr std::chrono::milliseconds overtaking_window{200};
constexpr std::chrono::milliseconds between_looks{50};

std::string describe_exit(const Exit& exit) {
  const std::string how = exit.signal != 0 ? fmt::format("was killed by signal {} ({})",
                                                         exit.signal, strsignal(exit.signal))
                                           : fmt::format("exited with status {}", exit.status);
  return fmt::format("rank {} (pid {}) {}", exit.rank, exit.pid, how);
}

/// Whether this is not how an error from another rank ends a program, caught or uncaught.
bool died_of_its_own_cause(const Exit& exit) { return exit.signal != 0 && exit.signal != SIGABRT; }

/// Whether no signal from the launcher can explain it.
bool has_crashed(const Exit& exit) {
  return exit.signal == SIGSEGV || exit.signal == SIGBUS || exit.signal == SIGILL ||
         exit.signal == SIGFPE;
}

}  // namespace

Supervisor::Supervisor(Launch& launch)
    : launch_(launch),
      port_holder_(export_job_variables(job_.ranks, launch.whole_restarts, job_.restarts)),
      ranks_(job_.command, launch.ranks_signal_mask, job_.restarts > 0) {}

Supervisor::Verdict Supervisor::run() {
  for (int rank = 0; rank < job_.ranks && start(rank); ++rank) {
    hear_reports();  // The kernel holds only so many.
  }
  const auto is_in_job = [this](int rank) { return !recovery_.is_waiting_to_join(rank); };
  while (std::ranges::any_of(ranks_.running(), is_in_job)) {
    step();
  }
  const bool is_stopped = launch_.interruption != 0 || launch_.own_status != 0;
  const bool has_healed =
      job_.restarts > 0 && !is_given_up_ && !is_stopped && recovery_.has_healed();
  Verdict verdict = !has_failure_ || has_healed ? Verdict::succeeded : Verdict::failed;
  verdict =
      verdict == Verdict::failed && may_restart() && !is_stopped ? Verdict::start_again : verdict;

  // Any that are left came too late to join.
  stage_ = std::max(stage_, Stage::asked);
  std::ranges::for_each(ranks_.running(), [this](int rank) { ranks_.kill_rank(rank); });
  let_filters_finish();
  relay_.close_sources();
  say_last_words(verdict);
  // After a signal, a reader that has stalled is not waited for.
  while (!relay_.all_written() && (launch_.interruption == 0 || stage_ != Stage::killed)) {
    step();
  }
  relay_.transfer({});
  return verdict;
}

void Supervisor::let_filters_finish() {
  const TimePoint until = after_grace();
  while (!ranks_.running().empty() ||
         (ranks_.clear_up() && Clock::now() < until && stage_ != Stage::killed)) {
    step();
  }
  ranks_.signal_all(SIGKILL);
}

void Supervisor::say_last_words(Verdict verdict) {
  for (const Exit& exit : unmentioned_) {
    if (verdict != Verdict::failed || exit.pid != launch_.first_failure->pid) {
      relay_.say(describe_exit(exit));
    }
  }
  if (const WaitingShares shares = recovery_.shares();
      job_.summary && verdict != Verdict::start_again) {
    relay_.say(shares.empty() ? "no rank has reported its times"
                              : "time spent waiting: " + describe_shares(shares));
    if (const std::vector<int> stragglers = find_stragglers(shares); !stragglers.empty()) {
      relay_.say("the others waited for " + detail::describe_ranks(stragglers));
    }
  }
  if (verdict == Verdict::start_again) {
    relay_.say(fmt::format("starting the whole job again ({} of {})", launch_.restarts + 1,
                           job_.restarts));
  } else if (verdict == Verdict::failed) {
    relay_.say("first failure: " + describe_exit(*launch_.first_failure));
  }
}

// If it cannot, the job ends.
bool Supervisor::start(int rank) {
  const std::string tag = job_.tag_output ? fmt::format("[{}] ", rank) : "";
  const int error =
      ranks_.start(rank, job_.bind && !shares_.empty() ? shares_[rank] : Cpus{},
                   relay_.add_source(STDOUT_FILENO, tag), relay_.add_source(STDERR_FILENO, tag));
  if (error != 0) {
    const std::string& program = job_.command.front();
    const bool is_here = error == ENOENT && program.find('/') == std::string::npos &&
                         access(program.c_str(), X_OK) == 0;
    relay_.say(fmt::format("cannot start \"{}\": {}{}", program, detail::errno_text(error),
                           is_here ? fmt::format("; did you mean ./{}?", program) : ""));
    launch_.own_status = error == ENOENT ? 127 : 126;
    enter(Stage::killed, SIGKILL);
  }
  return error == 0;
}

void Supervisor::step() {
  std::vector<pollfd> polled = relay_.interests();
  const std::size_t of_relay = polled.size();
  polled.push_back({.fd = launch_.signals.get(), .events = POLLIN});
  polled.push_back({.fd = desk_.fd(), .events = POLLIN});
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(stage_end_ - Clock::now());
  const bool is_watchful =
      has_failure_ || stage_ != Stage::running || desk_.awaits_more() || relay_.holds_text_back();
  poll(polled.data(), polled.size(),
       static_cast<int>(
           std::clamp(left.count(), 0L, is_watchful ? between_looks.count() : 60'000L)));
  polled.resize(of_relay);
  relay_.transfer(polled);
  hear_reports();

  signalfd_siginfo event{};
  while (read(launch_.signals.get(), &event, sizeof event) > 0) {
    on_signal(event);
  }
  if (relay_.write_error() != 0 && launch_.own_status == 0 && launch_.interruption == 0) {
    relay_.say("cannot write the ranks' output: " + detail::errno_text(relay_.write_error()));
    launch_.own_status = 1;
    enter(Stage::asked, SIGTERM);
  }
  if (stage_ < Stage::asked) {
    look_for_absentee();
  }
  if (stage_ == Stage::running && Clock::now() >= next_look_) {
    tend_vacancies();
  }
  if (Clock::now() >= stage_end_) {
    escalate();
  }
}

void Supervisor::hear_reports() {
  for (const detail::Report& report : desk_.take_reports()) {
    if (report.kind == detail::Report::Kind::joined && report.rank >= 0 &&
        report.rank < job_.ranks && recovery_.is_waiting_to_join(report.rank)) {
      relay_.say(fmt::format("the replacement of rank {} has joined the job", report.rank));
    }
    for (const int rank : recovery_.hear(report)) {
      // It may have been collected a moment ago.
      if ((job_.restarts > 0 || job_.keep_going) &&
          std::ranges::count(ranks_.running(), rank) > 0) {
        relay_.say(fmt::format("killing rank {}, which fell silent and was left out", rank));
        ranks_.kill_rank(rank);
      }
    }
  }
}

void Supervisor::on_signal(const signalfd_siginfo& event) {
  switch (const int signal = static_cast<int>(event.ssi_signo)) {
    case SIGCHLD:
      // Of several that are pending together, the kernel keeps the sender of the first.
      while (const std::optional<Exit> exit = ranks_.collect(static_cast<int>(event.ssi_pid))) {
        hear_reports();
        on_exit(*exit);
      }
      break;
    case SIGTSTP:
      ranks_.signal_all(signal);
      raise(SIGSTOP);
      break;
    case SIGXFSZ:
      break;  // The write fails too, and that is reported.
    case SIGCONT:
      ranks_.signal_all(signal);
      break;
    case SIGUSR1:
    case SIGUSR2:
      ranks_.notify_all(signal);
      break;
    default:
      if (launch_.interruption == 0) {
        launch_.interruption = signal;
        enter(Stage::asked, signal);
      } else if (signal == SIGINT) {
        enter(Stage::killed, SIGKILL);
      }
  }
}

void Supervisor::note_failure(const Exit& exit) {
  has_failure_ = true;
  std::optional<Exit>& first = launch_.first_failure;
  if (!first) {
    first = exit;
    first_failure_time_ = Clock::now();
  } else if (first_failure_time_ && died_of_its_own_cause(exit) && !died_of_its_own_cause(*first) &&
             Clock::now() < *first_failure_time_ + overtaking_window) {
    first = exit;
  }
}

void Supervisor::on_exit(const Exit& exit) {
  if (stage_ >= Stage::asked) {
    if (has_crashed(exit)) {
      unmentioned_.push_back(exit);
    }
    return;
  }
  const bool had_joined = !recovery_.is_waiting_to_join(exit.rank);
  recovery_.note_exit(exit);
  if (exit.status == 0) {
    return;
  }
  note_failure(exit);
  // One that never joined may only have found that the job is over.
  if (stage_ == Stage::running && (may_restart() || !had_joined)) {
    relay_.drain();
    relay_.say(describe_exit(exit));
    ranks_.clear_up();
    vacancies_.push_back(exit.rank);
    regroup_by_ = after_grace();
    return;
  }
  is_given_up_ = true;
  if (job_.keep_going && !ranks_.running().empty()) {
    relay_.drain();
    relay_.say(describe_exit(exit) + "; the others go on");
    return;
  }
  if (job_.restarts > 0 && stage_ == Stage::running) {
    relay_.say(describe_exit(exit) + "; no restarts are left");
  } else if (job_.keep_going || died_of_its_own_cause(exit)) {
    unmentioned_.push_back(exit);
  }
  if (stage_ == Stage::running) {
    enter(Stage::left_alone, 0);
  }
}

void Supervisor::look_for_absentee() {
  if (std::optional<Exit> absentee = recovery_.find_absentee()) {
    relay_.drain();
    relay_.say(describe_exit(*absentee) + " before init(), in which the others wait for it");
    note_failure(*absentee);
    is_given_up_ = true;
    enter(Stage::asked, SIGTERM);
  }
}

void Supervisor::tend_vacancies() {
  next_look_ = Clock::now() + between_looks;
  if (!has_failure_ || (vacancies_.empty() && is_given_up_)) {
    return;
  }
  const bool is_recovering = recovery_.has_regrouped() && !recovery_.are_all_stopped();
  regroup_by_ = is_recovering ? after_grace() : regroup_by_;
  if (is_recovering && vacancies_.empty()) {
    return;
  }
  const std::optional<std::string> invitation =
      recovery_.takes_newcomers() ? fetch_invitation() : std::nullopt;
  if (invitation) {
    regroup_by_ = after_grace();  // A job that heals does so at its next call, however late.
    setenv("HOCKET_INIT_METHOD", invitation->c_str(), 1);
  }
  for (; invitation && !vacancies_.empty() && may_restart() && stage_ == Stage::running;
       vacancies_.pop_front()) {
    relay_.say(fmt::format("starting a replacement of rank {} ({} of {})", vacancies_.front(),
                           ++launch_.restarts, job_.restarts));
    recovery_.note_replacement(vacancies_.front());
    start(vacancies_.front());
  }
  vacancies_.resize(may_restart() ? vacancies_.size() : 0);
  hear_reports();
  if ((!recovery_.has_regrouped() || recovery_.are_all_stopped()) && Clock::now() >= regroup_by_ &&
      !invitation && (may_restart() || !job_.keep_going)) {
    is_given_up_ = true;
    stage_ = Stage::left_alone;
    escalate();
  }
}

TimePoint Supervisor::after_grace() const {
  return Clock::now() + std::chrono::seconds(job_.grace_seconds);
}

void Supervisor::escalate() {
  const bool ask = stage_ == Stage::left_alone;
  if (const std::vector<int> running = ranks_.running(); !running.empty()) {
    relay_.say(fmt::format("{} {}", ask ? "stopping" : "killing", detail::describe_ranks(running)));
  }
  enter(ask ? Stage::asked : Stage::killed, ask ? SIGTERM : SIGKILL);
}

void Supervisor::enter(Stage stage, int signal) {
  stage_ = stage;
  stage_end_ = stage == Stage::killed ? TimePoint::max() : after_grace();
  if (signal != 0) {
    ranks_.signal_all(signal);
    ranks_.signal_all(SIGCONT);  // A stopped rank would not act on it.
  }
}

}  // namespace hocket::cli
