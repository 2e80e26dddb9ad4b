#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "cli/cores.hpp"

namespace hocket::cli {

/// How a rank ended.
struct Exit {
  int rank = 0;
  pid_t pid = 0;
  int signal = 0;  ///< Zero if it exited by itself.
  int status = 0;  ///< As a shell gives it: 128 plus the signal, if there was one.
};

/// The ranks of a job and whatever they start. None of them outlives this object, or this process
/// even if it is killed.
class RankProcesses {
 public:
  /// Ranks start with `signal_mask`. If they are kept `apart`, each one's children can be ended
  /// alone.
  RankProcesses(std::vector<std::string> command, const sigset_t& signal_mask, bool apart);
  RankProcesses(const RankProcesses&) = delete;
  RankProcesses& operator=(const RankProcesses&) = delete;
  ~RankProcesses();

  /// Starts a rank that is not running, on `cpus` if there are any. Returns zero, or the errno of
  /// its exec.
  int start(int rank, const Cpus& cpus, const detail::Descriptor& out,
            const detail::Descriptor& err);
  /// Collects a rank that has ended, if there is one: `likeliest` before any other.
  std::optional<Exit> collect(pid_t likeliest);
  void signal_all(int signal) const;
  /// Without their children, which would have no handler.
  void notify_all(int signal) const;
  void kill_rank(int rank) const;
  /// Kills what the ranks that have ended have left, as far as it can be told from the others', but
  /// spares filters on their output. Says whether any of those is still running.
  bool clear_up();
  [[nodiscard]] std::vector<int> running() const;

 private:
  void become_rank(int rank, pid_t keeper, const Cpus& cpus, int out, int err);

  std::vector<std::string> command_;
  sigset_t signal_mask_;
  bool apart_;
  std::set<pid_t> keepers_;              // Each leads a process group.
  std::map<int, pid_t> keeper_of_rank_;  // Those that are running.
  std::vector<pid_t> pids_;              // By rank; zero once collected.
};

}  // namespace hocket::cli
