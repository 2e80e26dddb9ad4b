#include "shell.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/scratch_folder.hpp"

namespace hocket::test {

namespace {

constexpr const char* preamble = "PATH='" PROGRAMS_FOLDER "':$PATH SOURCE='" SOURCE_FOLDER
                                 "'"
                                 R"sh(
unset RANK WORLD_SIZE "${!HOCKET_@}"
set -o pipefail
await() {
  for _ in {1..3000}; do "$@" && return; sleep 0.01; done
  echo "gave up waiting for: $*" >&2
  exit 99
}
is_gone() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }
export -f await is_gone
)sh";

std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

Outcome shell(const std::string& script) {
  const ScratchFolder scratch;
  const std::string folder = scratch.path();
  std::ofstream(folder + "/.script") << preamble << script << '\n';
  const int status = std::system(
      ("cd '" + folder + "' && timeout -k 5 300 bash .script </dev/null >.out 2>.err").c_str());
  return {WEXITSTATUS(status), contents_of(folder + "/.out"), contents_of(folder + "/.err")};
}

std::string output_of(const std::string& script) {
  const Outcome outcome = shell(script);
  EXPECT_EQ(outcome.status, 0) << script << '\n' << outcome.out << outcome.err;
  return outcome.out;
}

}  // namespace hocket::test
