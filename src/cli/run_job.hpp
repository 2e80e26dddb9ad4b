#pragma once

#include <string>
#include <vector>

namespace hocket::cli {

/// A job on this host.
struct Job {
  std::vector<std::string> command;
  int ranks = 1;
  bool tag_output = false;
  bool keep_going = false;
  int restarts = 0;
  bool summary = false;
  bool bind = true;
  /// How long ranks get to end by themselves, and again to obey a signal.
  int grace_seconds = 3;
};

/// Runs the job to its end. Returns 0, or the status of the first failure as a shell would give it.
/// If a signal interrupted the job, this process then dies of that signal.
int run_job(const Job& job);

}  // namespace hocket::cli
