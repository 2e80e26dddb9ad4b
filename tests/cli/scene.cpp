// A job for the tests of `hocket status` and `hocket run --restarts`: scene NAME. Each rank writes
// its pid to the file pid-RANK once it is in the job, and the job goes on when the file `go`
// exists.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <hocket/hocket.hpp>
#include <iostream>
#include <string_view>

namespace {

bool may_go() { return std::filesystem::exists("go"); }

void await_go() {
  while (!may_go()) {
    usleep(10'000);
  }
}

void heal_until_go(hocket::Communicator& world) {
  if (const char* seconds = std::getenv("HOCKET_TEST_PATIENCE")) {
    world.set_timeout(std::chrono::seconds(std::stoi(seconds)));
  }
  for (int ready = 0; ready < world.size(); usleep(5000)) {
    try {
      if (world.newcomers() > 0) {
        world = world.grow();
        continue;  // The newcomers begin at the top.
      }
      ready = may_go() ? 1 : 0;
      world.all_reduce(ready);
    } catch (const hocket::Error& error) {
      if (error.code() != hocket::ErrorCode::peer_failed &&
          error.code() != hocket::ErrorCode::timeout) {
        throw;
      }
      world = world.shrink();
      ready = 0;
    }
  }
  std::cout << "a world of " << world.size() << '\n';
}

void play(hocket::Communicator& world, std::string_view scene) {
  const bool is_last = world.rank() == world.size() - 1;
  std::vector<float> data(4096);
  if (scene == "healing") {
    heal_until_go(world);
  } else if (scene == "deadlock") {
    world.recv(data, (world.rank() + 1) % world.size());
  } else if (scene == "subgroup") {
    if (world.rank() > 0) {
      hocket::Communicator pair = world.subgroup({1, 2});
      is_last ? await_go() : pair.barrier();
    }
    world.rank() == 0 ? void(world.recv(data, 1)) : await_go();
  } else if (scene == "never_grows" || scene == "invites") {
    await_go();
  } else if (scene == "straggler") {
    for (int may_stop = 0; may_stop == 0; world.all_reduce(may_stop)) {
      usleep(is_last ? 30'000 : 0);
      may_stop = may_go() ? 1 : 0;
    }
  } else {
    if (is_last) {
      await_go();
    }
    world.all_reduce(data);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  hocket::Communicator world = hocket::init();
  const std::string name = std::string("pid-") + std::getenv("RANK");
  if ((std::string_view(argv[1]) == "healing" || std::string_view(argv[1]) == "invites") &&
      world.rank() == 0) {
    std::ofstream("invitation") << world.invitation() << '\n';
  }
  std::ofstream("." + name) << getpid();
  std::filesystem::rename("." + name, name);
  play(world, argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
