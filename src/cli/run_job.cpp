#include "cli/run_job.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/errors.hpp"
#include "cli/supervisor.hpp"

namespace hocket::cli {

namespace {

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
  Launch launch{job};
  launch.ranks_signal_mask = divert_signals(launch.signals);
  Supervisor::Verdict verdict{};
  while ((verdict = Supervisor(launch).run()) == Supervisor::Verdict::start_again &&
         launch.interruption == 0) {
    ++launch.restarts;
    ++launch.whole_restarts;
  }
  if (launch.interruption != 0) {
    die_of(launch.interruption);
    return 128 + launch.interruption;  // The first process of a container survives its own signals.
  }
  // One that ended before init() may have had status 0.
  return verdict == Supervisor::Verdict::failed ? std::max(launch.first_failure->status, 1)
                                                : launch.own_status;
}

}  // namespace hocket::cli
