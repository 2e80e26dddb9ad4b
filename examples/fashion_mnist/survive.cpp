// Training that carries on when ranks die, and takes new ones in. Kill any of them yourself, or
// try:
//
//     hocket run -n 4 --keep-going hocket_survive --kill 0
//     hocket run -n 4 --restarts 1 hocket_survive --kill 0

#include <csignal>
#include <iostream>

#include "dataset.hpp"
#include "training.hpp"

int main(int argc, char** argv) try {
  const fashion::Settings settings = fashion::read_settings(argc, argv);
  // Each rank has all the samples, since its share changes with the world.
  const hocket::Tensor samples =
      fashion::read_samples(settings.folder, "train", settings.training_samples);
  fashion::Training training(settings, 0);

  hocket::Elastic job({}, training.step, training.network.weights, training.network.velocity);
  if (training.step == 0) {
    fashion::check_victim(settings, job.world().size());
  }
  // A replacement runs the same command.
  const bool is_victim = settings.victim == job.world().rank() && training.step == 0;
  while (training.step < training.total_steps()) {
    job.step([&](hocket::Communicator& world) {
      if (is_victim && training.step == training.total_steps() / 2) {
        std::raise(SIGKILL);
      }
      training.take_step(world, fashion::share_of(samples, world.rank(), world.size()));
      if (training.step == training.total_steps()) {
        training.report(world);
      }
    });
  }
  job.close();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
