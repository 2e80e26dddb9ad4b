// What the plans of large calls, at their real sizes, send through each host's port.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "algorithms/algorithms.hpp"
#include "kernels/reduce.hpp"

namespace hocket::test {
namespace {

using detail::Verb;

struct PortLoad {
  double busiest = 0;  ///< One way.
  std::size_t most_peers = 0;
  std::size_t longest_message = 0;
};

/// `count` is of the larger buffer.
PortLoad load_of(Verb verb, DType dtype, const detail::Topology& topology, std::size_t count) {
  const std::size_t part = has_one_part(verb) ? count : count / topology.size();
  const detail::Call call{
      {part, topology.size() / 3, verb, dtype}, {{nullptr, part}}, {{nullptr, part}}};
  std::vector<double> in(topology.host_count());
  std::vector<double> out(topology.host_count());
  PortLoad load;
  for (int rank = 0; rank < topology.size(); ++rank) {
    const detail::Plan plan = make_plan(call, topology, rank, detail::network_medium);
    load.most_peers = std::max(load.most_peers, plan.peers.size());
    for (const detail::SendStep& step : plan.sends) {
      const std::size_t width = step.from.is_partial()
                                    ? detail::partial_element_size(dtype, call.signature.op)
                                    : element_size(dtype);
      double bytes = 0;
      for (std::size_t chunk = 0; chunk < step.chunks; ++chunk) {
        bytes += static_cast<double>(step.slice.count(chunk) * width);
      }
      load.longest_message = std::max(load.longest_message, step.slice.count(0) * width);
      for (const int reader : step.to) {
        if (topology.host_of[reader] != topology.host_of[rank]) {
          out[topology.host_of[rank]] += bytes;
          in[topology.host_of[reader]] += bytes;
        }
      }
    }
  }
  load.busiest = std::max(std::ranges::max(in), std::ranges::max(out));
  EXPECT_LE(load.longest_message, detail::max_message_bytes);
  return load;
}

/// As a share of the message.
double least_of(Verb verb, const detail::Topology& topology) {
  const double hosts = topology.host_count();
  if (verb == Verb::all_reduce) {
    return 2 * (hosts - 1) / hosts;
  }
  return has_one_part(verb) ? 1
                            : 1 - (topology.smallest_host / static_cast<double>(topology.size()));
}

constexpr std::array shared_out{Verb::all_reduce, Verb::reduce, Verb::broadcast, Verb::all_gather,
                                Verb::reduce_scatter};

void expect_near_least(const std::vector<int>& labels, DType dtype, double most_excess) {
  const detail::Topology topology(labels, true);
  for (const Verb verb : shared_out) {
    SCOPED_TRACE(testing::Message() << to_string(verb) << " of " << dtype << ", " << labels.size()
                                    << " ranks on " << topology.host_count() << " hosts");
    const std::size_t count = ((4 << 20) / element_size(dtype) / labels.size() + 1) * labels.size();
    const PortLoad load = load_of(verb, dtype, topology, count);
    const double least =
        least_of(verb, topology) * static_cast<double>(count * element_size(dtype));
    EXPECT_LE(load.busiest / least, 1 + most_excess);
    EXPECT_GE(load.busiest / least, 0.999);
    EXPECT_TRUE(topology.largest_host > 1 || load.most_peers < 192) << load.most_peers;
  }
}

std::vector<int> a_host_each(int hosts) {
  std::vector<int> labels(hosts);
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

TEST(Ports, OfHostsOfOneRankCarryTheLeast) {
  for (int hosts = 3; hosts < 128; hosts += hosts < 20 ? 1 : 9) {
    expect_near_least(a_host_each(hosts), DType::float32, 0.002);
    expect_near_least(a_host_each(hosts), DType::bfloat16, 0.002);
  }
}

TEST(Ports, OfHostsInTeamsCarryNearlyTheLeastOverBoundedConnections) {
  for (const int hosts : {128, 129, 191, 192, 193, 257, 1024}) {
    expect_near_least(a_host_each(hosts), DType::float32, 0.03);
  }
  // The sums of teams travel widened.
  expect_near_least(a_host_each(129), DType::bfloat16, 0.07);
}

TEST(Ports, OfUnevenHostsCarryNearlyTheLeastWithRanksInAnyOrder) {
  std::mt19937 random(1);
  for (const int hosts : {3, 3, 3, 4, 4, 5, 6, 9, 17, 40, 70, 150}) {
    for (const unsigned most_ranks : {2, 3, 8}) {
      std::vector<int> labels;
      for (int host = 0; host < hosts; ++host) {
        labels.insert(labels.end(), 1 + (random() % most_ranks), host);
      }
      std::shuffle(labels.begin(), labels.end(), random);
      expect_near_least(labels, DType::float32, 0.03);
    }
  }
}

}  // namespace
}  // namespace hocket::test
