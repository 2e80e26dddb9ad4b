#pragma once

#include <optional>
#include <string>

namespace fashion {

struct Settings {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  int epochs = 3;
  int training_samples = 60'000;
  int test_samples = 10'000;
  /// A rank that kills itself halfway through.
  std::optional<int> victim;
};

/// Reads the command line. Prints the usage and exits if it is wrong or asks for help.
Settings read_settings(int argc, char** argv);

}  // namespace fashion
