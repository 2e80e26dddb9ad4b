#include "cli/leftovers.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "base/text.hpp"

namespace hocket::cli {

namespace {

namespace fs = std::filesystem;

std::string input_of(const fs::path& process) {
  std::error_code gone;
  return fs::read_symlink(process / "fd/0", gone);
}

}  // namespace

ProcessState state_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  ProcessState state;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state.letter >> state.parent;
  return state;
}

int kill_all_but_filters(const std::set<pid_t>& groups) {
  struct Leftover {
    pid_t parent;
    bool reads_a_pipe;
  };
  const std::string own_input = input_of("/proc/self");
  std::map<pid_t, Leftover> leftovers;
  std::error_code no_proc;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", no_proc)) {
    const auto pid =
        static_cast<pid_t>(detail::parse_integer(entry.path().filename().string()).value_or(0));
    if (pid == 0 || groups.contains(pid) || !groups.contains(getpgid(pid))) {
      continue;
    }
    const auto [state, parent] = state_of(pid);
    if (const std::string input = input_of(entry.path()); state != 'Z') {
      leftovers[pid] = {parent, input.starts_with("pipe:") && input != own_input};
    }
  }
  int filters = 0;
  for (auto each = leftovers.begin(); each != leftovers.end(); ++each) {
    auto reader = each;
    while (reader != leftovers.end() && !reader->second.reads_a_pipe) {
      reader = leftovers.find(reader->second.parent);
    }
    if (reader == leftovers.end()) {
      kill(each->first, SIGKILL);
    } else {
      ++filters;
    }
  }
  return filters;
}

}  // namespace hocket::cli
