// Training that carries on when ranks die. Kill any of them yourself, or try:
//
//     hocket run -n 4 --keep-going hocket_survive --kill 0

#include <iostream>

#include "training.hpp"

namespace {

void train_with_whoever_is_left(hocket::Communicator& world, fashion::Training& training) {
  while (true) {
    try {
      training.run(world);
      training.report(world);
      return;
    } catch (const hocket::Error& error) {
      if (error.code() != hocket::ErrorCode::peer_failed &&
          error.code() != hocket::ErrorCode::timeout) {
        throw;
      }
      world = world.shrink();
      if (world.rank() == 0) {
        std::cout << error.what() << "\ncarrying on in a world of " << world.size() << '\n';
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const fashion::Settings settings = fashion::read_settings(argc, argv);
  auto world = hocket::init();
  fashion::Training training(settings, world);
  train_with_whoever_is_left(world, training);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
