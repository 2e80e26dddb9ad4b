#include "settings.hpp"

#include <getopt.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <sstream>

namespace fashion {

namespace {

constexpr const char* usage = R"(Options:
  --data FOLDER  where the four Fashion-MNIST .gz files are
  --epochs N     passes over the data (default 3)
  --quick        use only 2,048 training and 1,000 test images
  --kill RANK    have that rank kill itself halfway through
)";

int whole_number(const char* name, const char* text, int least) {
  constexpr int most = 100'000;
  std::istringstream words(text);
  int number = 0;
  if (!(words >> number) || !(words >> std::ws).eof() || number < least || number > most) {
    std::cerr << name << ": got \"" << text << "\", expected a whole number from " << least
              << " to " << most << '\n';
    std::exit(2);
  }
  return number;
}

}  // namespace

Settings read_settings(int argc, char** argv) {
  const std::array<option, 6> options{{{"data", required_argument, nullptr, 'd'},
                                       {"epochs", required_argument, nullptr, 'e'},
                                       {"quick", no_argument, nullptr, 'q'},
                                       {"kill", required_argument, nullptr, 'k'},
                                       {"help", no_argument, nullptr, 'h'}}};
  Settings settings;
  for (int letter = 0; (letter = getopt_long(argc, argv, "h", options.data(), nullptr)) != -1;) {
    if (letter == 'd') {
      settings.folder = optarg;
    } else if (letter == 'e') {
      settings.epochs = whole_number("--epochs", optarg, 1);
    } else if (letter == 'q') {
      settings.training_samples = 2'048;
      settings.test_samples = 1'000;
    } else if (letter == 'k') {
      settings.victim = whole_number("--kill", optarg, 0);
    } else {
      (letter == 'h' ? std::cout : std::cerr) << usage;
      std::exit(letter == 'h' ? 0 : 2);
    }
  }
  if (optind < argc) {
    std::cerr << "unexpected argument \"" << argv[optind] << "\"\n" << usage;
    std::exit(2);
  }
  return settings;
}

}  // namespace fashion
