#include "cli/run_job.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/clock.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/job_environment.hpp"
#include "cli/rank_processes.hpp"
#include "cli/relay.hpp"
#include "cli/replacements.hpp"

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

/// Takes signals as events from now on, and returns the mask that was in force before.
sigset_t divert_signals(detail::Descriptor& events) {
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, ranks would leave no status.
  sigset_t diverted;
  sigemptyset(&diverted);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2,
                           SIGTSTP, SIGCONT, SIGXFSZ}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) {  // Respect nohup.
      sigaddset(&diverted, signal);
    }
  }
  events =
      detail::Descriptor::open([&] { return signalfd(-1, &diverted, SFD_NONBLOCK | SFD_CLOEXEC); });
  if (!events) {
    detail::fail_with_errno("watch for signals");
  }
  sigset_t previous;
  sigprocmask(SIG_BLOCK, &diverted, &previous);
  return previous;
}

void prepare_descriptors(int ranks) {
  // A closed standard stream would give its number to one of our pipes.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDWR);
    }
  }
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(files.rlim_max, std::max<rlim_t>(files.rlim_cur, 2L * ranks + 64));
  setrlimit(RLIMIT_NOFILE, &files);
}

/// Watches a job. One that must end is first left alone, then asked, then killed.
class Supervisor {
 public:
  explicit Supervisor(const Job& job) : job_(job), ranks_(job.command, divert_signals(signals_)) {}

  int run() {
    for (int rank = 0; rank < job_.ranks && start(rank); ++rank) {
    }
    while (!ranks_.running().empty()) {
      step();
    }
    ranks_.signal_all(SIGKILL);
    relay_.close_sources();
    for (const Exit& exit : unmentioned_) {
      if (!first_failure_ || exit.pid != first_failure_->pid) {
        relay_.say(describe_exit(exit));
      }
    }
    if (first_failure_) {
      relay_.say(fmt::format("first failure: {}", describe_exit(*first_failure_)));
    }
    // After a signal, a reader that has stalled is not waited for.
    while (!relay_.all_written() && (interruption_ == 0 || stage_ != Stage::killed)) {
      step();
    }
    relay_.transfer({});
    return first_failure_ ? first_failure_->status : own_status_;
  }

  [[nodiscard]] int interruption() const { return interruption_; }

 private:
  enum class Stage { running, left_alone, asked, killed };

  /// If it cannot, the job ends.
  bool start(int rank) {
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
      own_status_ = error == ENOENT ? 127 : 126;
      enter(Stage::killed, SIGKILL);
    }
    return error == 0;
  }

  /// Says whether the other ranks may go on. `earlier` is the failure that this rank was to make
  /// good.
  bool replace(const Exit& exit, const std::optional<Exit>& earlier) {
    if (job_.restarts == 0 || stage_ != Stage::running) {
      return false;
    }
    const std::optional<std::string> invitation = Replacements::fetch_invitation(
        replacements_.left() == job_.restarts && !ranks_.running().empty());
    relay_.drain();
    if (!invitation && earlier) {
      relay_.say(describe_exit(exit) + "; the job had ended before it could join");
      first_failure_ = first_failure_.value_or(*earlier);
      return true;
    }
    if (!invitation || replacements_.left() == 0) {
      relay_.say(fmt::format("rank {} is not replaced, as {}", exit.rank,
                             invitation ? "no restarts are left" : "no other rank is in the job"));
      return false;
    }
    relay_.say(fmt::format("{}; starting a replacement ({} of {})", describe_exit(exit),
                           job_.restarts - replacements_.left() + 1, job_.restarts));
    setenv("HOCKET_INIT_METHOD", invitation->c_str(), 1);
    if (start(exit.rank)) {
      replacements_.note_start(ranks_.pid_of(exit.rank), earlier.value_or(exit));
    }
    return true;
  }

  void step() {
    std::vector<pollfd> polled = relay_.interests();
    polled.push_back({.fd = signals_.get(), .events = POLLIN});
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(stage_end_ - Clock::now());
    const long longest_ms = replacements_.is_any_waiting() || stage_ != Stage::running
                                ? between_looks.count()
                                : 60'000L;
    poll(polled.data(), polled.size(), static_cast<int>(std::clamp(left.count(), 0L, longest_ms)));
    polled.pop_back();
    relay_.transfer(polled);
    if (replacements_.is_any_waiting() && Clock::now() >= next_look_) {
      next_look_ = Clock::now() + between_looks;
      for (const int rank : replacements_.take_admitted()) {
        relay_.say(fmt::format("the replacement of rank {} has joined the job", rank));
      }
    }

    signalfd_siginfo event{};
    while (read(signals_.get(), &event, sizeof event) > 0) {
      on_signal(event);
    }
    if (relay_.write_error() != 0 && own_status_ == 0 && interruption_ == 0) {
      relay_.say("cannot write the ranks' output: " + detail::errno_text(relay_.write_error()));
      own_status_ = 1;
      enter(Stage::asked, SIGTERM);
    }
    if (Clock::now() >= stage_end_) {
      escalate();
    }
  }

  void on_signal(const signalfd_siginfo& event) {
    switch (const int signal = static_cast<int>(event.ssi_signo)) {
      case SIGCHLD:
        // Of several that are pending together, the kernel keeps the sender of the first.
        while (const std::optional<Exit> exit = ranks_.collect(static_cast<int>(event.ssi_pid))) {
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
      case SIGUSR1:
      case SIGUSR2:
        ranks_.signal_all(signal);
        break;
      default:
        if (interruption_ == 0) {
          interruption_ = signal;
          enter(Stage::asked, signal);
        } else if (signal == SIGINT) {
          enter(Stage::killed, SIGKILL);
        }
    }
  }

  void on_exit(const Exit& exit) {
    const std::optional<Exit> earlier = replacements_.note_end(exit.rank);
    if (stage_ >= Stage::asked) {
      if (has_crashed(exit)) {
        unmentioned_.push_back(exit);
      }
      return;
    }
    if (exit.status == 0 || replace(exit, earlier)) {
      return;
    }
    if (!first_failure_) {
      first_failure_ = exit;
      first_failure_time_ = Clock::now();
    } else if (died_of_its_own_cause(exit) && !died_of_its_own_cause(*first_failure_) &&
               Clock::now() < first_failure_time_ + overtaking_window) {
      first_failure_ = exit;
    }
    if (job_.keep_going && !ranks_.running().empty()) {
      relay_.drain();
      relay_.say(describe_exit(exit) + "; the others go on");
      return;
    }
    if (job_.keep_going || died_of_its_own_cause(exit)) {
      unmentioned_.push_back(exit);
    }
    if (stage_ == Stage::running) {
      enter(Stage::left_alone, 0);
    }
  }

  void escalate() {
    const bool ask = stage_ == Stage::left_alone;
    if (const std::vector<int> running = ranks_.running(); !running.empty()) {
      relay_.say(
          fmt::format("{} {}", ask ? "stopping" : "killing", detail::describe_ranks(running)));
    }
    enter(ask ? Stage::asked : Stage::killed, ask ? SIGTERM : SIGKILL);
  }

  void enter(Stage stage, int signal) {
    stage_ = stage;
    stage_end_ = stage == Stage::killed ? TimePoint::max()
                                        : Clock::now() + std::chrono::seconds(job_.grace_seconds);
    if (signal != 0) {
      ranks_.signal_all(signal);
      ranks_.signal_all(SIGCONT);  // A stopped rank would not act on it.
    }
  }

  const Job& job_;
  Clock::Attendance attendance_;  ///< `step` reads it often whenever there is a deadline.
  detail::Descriptor signals_;
  Relay relay_;
  RankProcesses ranks_;
  std::vector<Cpus> shares_ = share_out(usable_cores(), job_.ranks);
  Replacements replacements_{job_.restarts};
  TimePoint next_look_;
  Stage stage_ = Stage::running;
  TimePoint stage_end_ = TimePoint::max();
  std::optional<Exit> first_failure_;
  TimePoint first_failure_time_;
  std::vector<Exit> unmentioned_;  ///< Failures to list at the end, after the ranks' own output.
  int interruption_ = 0;
  int own_status_ = 0;
};

/// Shells stop a script only if its command died of the signal; status 130 is not enough.
void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
}

}  // namespace

int run_job(const Job& job) {
  prepare_descriptors(job.ranks);
  const detail::Descriptor port_holder = export_job_variables(job.ranks);
  std::optional<Supervisor> supervisor(job);
  const int status = supervisor->run();
  const int interruption = supervisor->interruption();
  supervisor.reset();
  if (interruption != 0) {
    die_of(interruption);
    return 128 + interruption;  // The first process of a container survives its own signals.
  }
  return status;
}

}  // namespace hocket::cli
