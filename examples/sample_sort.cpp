// Sorts particles by energy across all ranks: hocket run -n 4 hocket_sample_sort

#include <algorithm>
#include <cstdio>
#include <hocket/hocket.hpp>
#include <random>
#include <span>
#include <vector>

struct Particle {
  double energy;
  int id;
};

int main() {
  auto world = hocket::init();
  std::mt19937 random(world.rank());
  std::vector<Particle> particles(100'000);
  for (int id = world.rank() * 100'000; Particle & particle : particles) {
    particle = {static_cast<double>(random() % 1'000'000), id++};
  }

  // Every rank picks the same borders from everyone's samples.
  std::vector<Particle> samples;
  world.all_gather(std::span(particles).first(100), hocket::resized(samples));
  std::ranges::sort(samples, {}, &Particle::energy);
  std::vector<double> borders;
  for (int rank = 1; rank < world.size(); ++rank) {
    borders.push_back(samples[rank * 100].energy);
  }

  std::vector<std::vector<Particle>> buckets(world.size());
  for (const Particle& particle : particles) {
    buckets[std::ranges::upper_bound(borders, particle.energy) - borders.begin()].push_back(
        particle);
  }
  world.all_to_all(buckets, hocket::resized(particles));
  std::ranges::sort(particles, {}, &Particle::energy);

  std::size_t first = particles.size();
  world.exclusive_scan(first);
  std::printf("rank %d: places %zu to %zu, energies %.0f to %.0f\n", world.rank(), first,
              first + particles.size() - 1, particles.front().energy, particles.back().energy);
}
