#pragma once

#include <gmock/gmock.h>

#include <string>

namespace hocket::test {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs a bash script, for five minutes at most, in an empty folder with the built programs on the
/// path. It may use `await COMMAND...`, which waits until the command succeeds, and `is_gone PID`.
Outcome shell(const std::string& script);

/// Expects `script` to succeed, and returns what it printed.
std::string output_of(const std::string& script);

}  // namespace hocket::test
