// A rank for the launch tests: launch_probe sum|again|large|pairs|loop

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <hocket/hocket.hpp>
#include <iostream>
#include <sstream>
#include <string_view>
#include <thread>
#include <vector>

namespace {

int sum_of(hocket::Communicator& group, int value) {
  std::vector<int> data{value};
  group.all_reduce(data);
  return data[0];
}

void require(bool holds) {
  if (!holds) {
    throw std::logic_error("wrong sum");
  }
}

void use_every_pair(hocket::Communicator& world) {
  for (int other = 0; other < world.size(); ++other) {
    if (other != world.rank()) {
      auto pair = world.subgroup({std::min(other, world.rank()), std::max(other, world.rank())});
      require(sum_of(pair, world.rank()) == world.rank() + other);
    }
  }
}

void loop_until_told(hocket::Communicator& world) {
  world.barrier();
  if (const char* timeout = std::getenv("HOCKET_TEST_TIMEOUT_MS")) {
    world.set_timeout(std::chrono::milliseconds(std::stoi(timeout)));
  }
  std::cout << "looping\n" << std::flush;
  while (sum_of(world, std::filesystem::exists("stop") ? 1 : 0) == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void run(std::string_view mode) {
  auto world = hocket::init();
  if (mode == "again") {  // First while the last world is open, then after it has closed.
    world = hocket::init();
    for (int round = 0; round < 20; ++round) {
      world.close();
      world = hocket::init();
      require(sum_of(world, 1) == world.size());
    }
  } else if (mode == "large") {
    std::vector<float> data((16 << 20) / sizeof(float), 1.0F);
    world.all_reduce(data);
    require(std::ranges::count(data, static_cast<float>(world.size())) == std::ssize(data));
  } else if (mode == "loop") {
    loop_until_told(world);
  }
  if (mode == "pairs" || mode == "loop") {
    use_every_pair(world);
  }
  std::ostringstream line;  // In one piece, as some launchers would interleave the parts.
  line << "rank " << world.rank() << " of " << world.size() << ": sum "
       << sum_of(world, world.rank() + 1) << '\n';
  std::cout << line.str();
  world.close();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "sum");
  } catch (const hocket::Error& error) {
    std::ostringstream lines;
    lines << error.what() << '\n' << error.code() << ", blaming";
    for (const int rank : error.ranks()) {
      lines << ' ' << rank;
    }
    std::cout << lines.str() + '\n';
    return 1;
  }
}
