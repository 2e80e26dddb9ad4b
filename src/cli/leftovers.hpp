#pragma once

#include <sys/types.h>

#include <set>

namespace hocket::cli {

struct ProcessState {
  char letter = 'Z';  ///< As ps shows it.
  pid_t parent = 0;
};
ProcessState state_of(pid_t process);

/// Kills what ranks have left in these process groups, except for each group's leader and for
/// filters: those that read a pipe of their own, and their children. Returns how many filters run.
int kill_all_but_filters(const std::set<pid_t>& groups);

}  // namespace hocket::cli
