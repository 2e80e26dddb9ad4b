#include "cli/rank_processes.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/errors.hpp"
#include "cli/job_environment.hpp"
#include "cli/leftovers.hpp"
#include "cli/relay.hpp"

namespace hocket::cli {

namespace {

/// Starts a process that leads a new group and kills it if we die. A parent-death signal on each
/// rank would miss the real program behind a wrapper script.
pid_t start_keeper() {
  const pid_t launcher = getpid();
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &previous);
  const pid_t keeper = fork();
  if (keeper == 0) {
    setpgid(0, 0);
    prctl(PR_SET_NAME, "hocket-keeper");
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (getppid() == launcher) {
      sigwaitinfo(&all, nullptr);
    }
    kill(-getpid(), SIGKILL);
    _exit(1);
  }
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  if (keeper < 0) {
    detail::fail_with_errno("start a process");
  }
  setpgid(keeper, keeper);
  return keeper;
}

/// fork() would close every Descriptor in the child, and _Fork() needs glibc 2.34.
pid_t fork_keeping_descriptors() {
  return static_cast<pid_t>(syscall(SYS_clone, long{SIGCHLD}, nullptr, nullptr, nullptr, nullptr));
}

/// A background group that reads its controlling terminal is stopped, so rank 0 gives that up. A
/// session of its own would do too, but the scheduler would then no longer let ranks yield to it.
void let_read_terminal() {
  if (isatty(STDIN_FILENO) != 0) {
    ioctl(STDIN_FILENO, TIOCNOTTY);
  }
}

}  // namespace

RankProcesses::RankProcesses(std::vector<std::string> command, const sigset_t& signal_mask,
                             bool apart)
    : command_(std::move(command)), signal_mask_(signal_mask), apart_(apart) {}

RankProcesses::~RankProcesses() {
  signal_all(SIGKILL);
  for (const int rank : running()) {
    waitpid(pids_[rank], nullptr, 0);
  }
  for (const pid_t keeper : keepers_) {
    waitpid(keeper, nullptr, 0);
  }
}

int RankProcesses::start(int rank, const Cpus& cpus, const detail::Descriptor& out,
                         const detail::Descriptor& err) {
  const pid_t keeper =
      apart_ || keepers_.empty() ? *keepers_.insert(start_keeper()).first : *keepers_.begin();
  Pipe report = open_pipe();
  const pid_t launcher = getpid();
  const pid_t pid = fork_keeping_descriptors();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // For a rank that leaves the keeper's group.
    if (getppid() == launcher) {
      become_rank(rank, keeper, cpus, out.get(), err.get());
    }
    const int error = errno;
    _exit(write(report.write_end.get(), &error, sizeof error) > 0 ? 0 : 1);
  }
  if (pid < 0) {
    detail::fail_with_errno(fmt::format("start rank {}", rank));
  }
  report.write_end = {};
  int error = 0;
  if (read(report.read_end.get(), &error, sizeof error) > 0) {
    waitpid(pid, nullptr, 0);
    return error;
  }
  pids_.resize(std::max<std::size_t>(pids_.size(), rank + 1));
  pids_[rank] = pid;
  keeper_of_rank_[rank] = keeper;
  return 0;
}

void RankProcesses::become_rank(int rank, pid_t keeper, const Cpus& cpus, int out, int err) {
  setpgid(0, keeper);
  if (rank == 0) {
    let_read_terminal();
  } else {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  }
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  if (!cpus.empty()) {
    bind_to(cpus);
  }
  export_rank_variables(rank);
  sigprocmask(SIG_SETMASK, &signal_mask_, nullptr);

  std::vector<char*> arguments(command_.size() + 1);
  std::ranges::transform(command_, arguments.begin(), [](auto& word) { return word.data(); });
  execvp(arguments.front(), arguments.data());
}

std::optional<Exit> RankProcesses::collect(pid_t likeliest) {
  std::vector<int> ranks = running();
  std::ranges::partition(ranks, [&](int rank) { return pids_[rank] == likeliest; });
  for (const int rank : ranks) {
    int status = 0;
    if (waitpid(pids_[rank], &status, WNOHANG) > 0) {
      keeper_of_rank_.erase(rank);
      const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
      return Exit{.rank = rank,
                  .pid = std::exchange(pids_[rank], 0),
                  .signal = signal,
                  .status = signal != 0 ? 128 + signal : WEXITSTATUS(status)};
    }
  }
  return std::nullopt;
}

void RankProcesses::signal_all(int signal) const {
  for (const pid_t keeper : keepers_) {
    kill(-keeper, signal);
  }
  for (const int rank : running()) {
    // Some programs, such as timeout(1), make a group of their own.
    if (const pid_t pid = pids_[rank], group = getpgid(pid); !keepers_.contains(group)) {
      kill(group == pid ? -pid : pid, signal);
    }
  }
}

void RankProcesses::notify_all(int signal) const {
  for (const int rank : running()) {
    kill(pids_[rank], signal);
  }
}

void RankProcesses::kill_rank(int rank) const {
  const pid_t pid = pids_[rank];
  kill(getpgid(pid) == pid ? -pid : pid, SIGKILL);
}

bool RankProcesses::clear_up() {
  std::set<pid_t> deserted = keepers_;
  for (const auto& [rank, keeper] : keeper_of_rank_) {
    deserted.erase(keeper);
  }
  if (!deserted.empty() && kill_all_but_filters(deserted) > 0) {
    return true;
  }
  for (const pid_t keeper : deserted) {
    kill(-keeper, SIGKILL);
    waitpid(keeper, nullptr, 0);
    keepers_.erase(keeper);
  }
  return false;
}

std::vector<int> RankProcesses::running() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(pids_); ++rank) {
    if (pids_[rank] != 0) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

}  // namespace hocket::cli
