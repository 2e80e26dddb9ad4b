// Data-parallel training on Fashion-MNIST. The collectives are in training.cpp.
//
//     hocket run -n 4 hocket_train

#include <iostream>

#include "training.hpp"

int main(int argc, char** argv) try {
  const fashion::Settings settings = fashion::read_settings(argc, argv);
  hocket::Communicator world = hocket::init();
  fashion::Training training(settings, world.rank());
  training.run(world);
  training.report(world);
  world.close();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
