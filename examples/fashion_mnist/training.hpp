#pragma once

#include <hocket/hocket.hpp>

#include "network.hpp"
#include "settings.hpp"

namespace fashion {

/// A rank's rows. Shares may differ by one.
hocket::Tensor share_of(const hocket::Tensor& samples, int rank, int size);

/// One rank's part in data-parallel training. Every method that takes a world is collective.
struct Training {
  Training(Settings given, unsigned seed) : settings(std::move(given)), network(seed) {}

  /// Trains from rank 0's weights to the end.
  void run(hocket::Communicator& world);
  void take_step(hocket::Communicator& world, const hocket::Tensor& shard);
  /// Checks that the ranks hold the same weights, and prints their digest and the test accuracy.
  void report(hocket::Communicator& world) const;
  [[nodiscard]] int total_steps() const;

  Settings settings;
  Network network;
  int step = 0;
};

/// Throws if `--kill` names no rank.
void check_victim(const Settings& settings, int size);

}  // namespace fashion
