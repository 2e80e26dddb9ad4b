#include "training.hpp"

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <numeric>
#include <stdexcept>

#include "dataset.hpp"

namespace fashion {

namespace {

constexpr int batch_of_all_ranks = 128;
constexpr float first_rate = 0.1F;
constexpr int progress_lines = 10;

std::int64_t first_row(std::int64_t count, int rank, int size) { return count * rank / size; }

/// Rank 0 reads a set, and every rank gets its share of the rows.
hocket::Tensor scatter_samples(hocket::Communicator& world, const std::string& folder,
                               const std::string& set, std::int64_t count) {
  std::vector<hocket::Tensor> shares;
  if (world.rank() == 0) {
    const hocket::Tensor all = read_samples(folder, set, count);
    for (int rank = 0; rank < world.size(); ++rank) {
      shares.push_back(share_of(all, rank, world.size()));
    }
  }
  const std::int64_t rows = first_row(count, world.rank() + 1, world.size()) -
                            first_row(count, world.rank(), world.size());
  auto share = hocket::Tensor::empty({rows, sample_bytes}, hocket::DType::uint8);
  world.scatter(shares, share, 0);
  return share;
}

/// Every rank's value on rank 0, and nothing on the others.
template <class T>
std::vector<T> gather_metric(hocket::Communicator& world, T value) {
  std::vector<T> values(world.rank() == 0 ? world.size() : 0);
  world.gather(value, values, 0);
  return values;
}

/// FNV-1a.
std::uint64_t digest_of(std::span<const float> weights) {
  std::uint64_t digest = 0xCBF29CE484222325;
  for (const std::byte byte : std::as_bytes(weights)) {
    digest = (digest ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001B3;
  }
  return digest;
}

}  // namespace

hocket::Tensor share_of(const hocket::Tensor& samples, int rank, int size) {
  const std::int64_t first = first_row(samples.sizes()[0], rank, size);
  return samples.narrow(0, first, first_row(samples.sizes()[0], rank + 1, size) - first);
}

void check_victim(const Settings& settings, int size) {
  if (settings.victim >= size) {
    throw std::runtime_error("--kill: got " + std::to_string(*settings.victim) +
                             ", expected a rank below " + std::to_string(size));
  }
}

int Training::total_steps() const {
  return settings.epochs * (settings.training_samples / batch_of_all_ranks);
}

void Training::run(hocket::Communicator& world) {
  check_victim(settings, world.size());
  world.broadcast(network.weights, 0);  // Each rank has made its own at random.
  const hocket::Tensor shard =
      scatter_samples(world, settings.folder, "train", settings.training_samples);
  while (step < total_steps()) {
    if (settings.victim == world.rank() && step == total_steps() / 2) {
      std::raise(SIGKILL);
    }
    take_step(world, shard);
  }
}

void Training::take_step(hocket::Communicator& world, const hocket::Tensor& shard) {
  const std::int64_t batch = std::max(1, batch_of_all_ranks / world.size());
  const std::int64_t start = step % (shard.sizes()[0] / batch) * batch;

  // The last layer's gradient travels while the first layer's is still being computed.
  std::vector<hocket::Request> requests;
  const float loss = network.backpropagate(shard.narrow(0, start, batch), [&](auto gradient) {
    requests.push_back(world.all_reduce_async(gradient, hocket::ReduceOp::avg));
  });
  for (hocket::Request& request : requests) {
    request.wait();
  }

  const float progress = static_cast<float>(step++) / static_cast<float>(total_steps());
  network.descend(first_rate * (1 - progress));
  if (step * progress_lines % total_steps() < progress_lines) {
    const std::vector<float> losses = gather_metric(world, loss);
    if (world.rank() == 0) {
      std::printf("step %4d of %d, world of %d: loss %.3f\n", step, total_steps(), world.size(),
                  std::accumulate(losses.begin(), losses.end(), 0.0) / world.size());
      std::fflush(stdout);
    }
  }
}

void Training::report(hocket::Communicator& world) const {
  const hocket::Tensor shard =
      scatter_samples(world, settings.folder, "t10k", settings.test_samples);
  const std::vector<int> correct = gather_metric(world, network.count_correct(shard));
  const std::vector<std::uint64_t> digests = gather_metric(world, digest_of(network.weights));
  if (world.rank() != 0) {
    return;
  }
  if (std::ranges::count(digests, digests.front()) != world.size()) {
    throw std::runtime_error("the ranks ended with different weights");
  }
  std::printf("weights digest %016" PRIx64 ", the same on all %d ranks\n", digests.front(),
              world.size());
  std::printf("test accuracy %.1f%%\n",
              100.0 * std::accumulate(correct.begin(), correct.end(), 0) / settings.test_samples);
}

}  // namespace fashion
