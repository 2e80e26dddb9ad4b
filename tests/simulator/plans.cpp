// The plans of every collective, at sizes and placements that no test machine has.

#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>

#include "simulator/simulation.hpp"

namespace hocket::test {
namespace {

using detail::Topology;
using detail::Verb;
using Elements = std::vector<std::uint64_t>;

/// With pieces of a few elements, a short message has many shards and many chunks.
constexpr detail::Medium miniature{64, 64, 256, 64, 128, 8, 8, 256, 4096};
constexpr std::size_t few = 5;
constexpr std::size_t many = 1203;
constexpr std::size_t element_bytes = sizeof(std::uint64_t);

struct Placement {
  std::string name;
  Topology topology;
};

std::vector<Placement> placements_of(int size) {
  std::mt19937 random(size);
  std::vector<int> apart(size);
  std::iota(apart.begin(), apart.end(), 0);
  std::vector<int> uneven;
  for (int host = 0; std::ssize(uneven) < size; ++host) {
    uneven.resize(std::min<std::size_t>(uneven.size() + 1 + (random() % 20), size), host);
  }
  std::vector<int> interleaved = uneven;
  std::shuffle(interleaved.begin(), interleaved.end(), random);
  const std::vector<int> together(size);
  const auto named = [&](const char* how) { return std::to_string(size) + " ranks " + how; };
  return {{named("in shared memory"), {together, true}},
          {named("on one host over TCP"), {together, false}},
          {named("on a host each"), {apart, true}},
          {named("on uneven hosts"), {uneven, true}},
          {named("interleaved, over TCP"), {interleaved, false}}};
}

/// The most in one team, two teams, and three with couriers.
constexpr std::initializer_list<int> in_teams{127, 129, 201};

std::vector<Placement> placements(std::initializer_list<int> beyond_64 = {127, 1000, 1024}) {
  std::vector<int> sizes(64);
  std::iota(sizes.begin(), sizes.end(), 1);
  if (std::getenv("HOCKET_TEST_THOROUGH") == nullptr) {
    sizes.resize(20);
    sizes.insert(sizes.end(), {24, 31, 32, 33, 47, 48, 49, 63, 64});  // Where trees change shape.
  }
  sizes.insert(sizes.end(), beyond_64);
  std::vector<Placement> all;
  for (const int size : sizes) {
    const std::vector<Placement> some = placements_of(size);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

Elements values_of(int rank, int part, std::size_t count) {
  Elements values(count);
  std::iota(values.begin(), values.end(), combine(rank, part));
  return values;
}

Elements reduction_of(const Topology& topology, int part, std::size_t count) {
  Elements result(count);
  Elements of_hosts;
  Elements of_ranks;
  for (std::size_t index = 0; index < count; ++index) {
    of_hosts.clear();
    for (const std::vector<int>& host : topology.hosts) {
      of_ranks.clear();
      for (const int rank : host) {
        of_ranks.push_back(combine(rank, part) + index);
      }
      of_hosts.push_back(combine_as_tree(of_ranks));
    }
    result[index] = combine_as_tree(of_hosts);
  }
  return result;
}

/// Buffers by rank and part. With no outputs, the collective works in place.
struct Collective {
  Verb verb;
  int root = 0;
  std::vector<std::vector<Elements>> in;
  std::vector<std::vector<Elements>> out;

  static Collective in_place(Verb verb, int size, std::size_t count, int root = 0) {
    Collective collective{verb, root};
    for (int rank = 0; rank < size; ++rank) {
      collective.in.push_back({values_of(rank, 0, count)});
    }
    return collective;
  }

  Traffic run(Topology topology, const detail::Medium& medium = miniature) {
    topology.lending = topology.lending || topology.size() % 4 >= 2;
    topology.has_fabric = topology.size() % 4 == 2 && !topology.all_share_memory();
    const auto parts_of = [](std::vector<Elements>& buffers) {
      detail::Parts parts;
      for (Elements& buffer : buffers) {
        parts.list.push_back({reinterpret_cast<std::byte*>(buffer.data()), buffer.size()});
      }
      return parts;
    };
    std::vector<detail::Call> calls;
    calls.reserve(in.size());
    for (std::size_t rank = 0; rank < in.size(); ++rank) {
      calls.push_back({{in[rank].front().size(), root, verb, DType::uint64},
                       parts_of(in[rank]),
                       parts_of(out.empty() ? in[rank] : out[rank])});
    }
    const Traffic traffic = simulate(calls, topology, medium);
    EXPECT_FALSE(traffic.deadlocked);
    return traffic;
  }
};

/// A network joins four at a time and up to eight at the top; memory joins sixteen.
int height_of(const Topology& topology) {
  const auto levels = [](int members, int radix, int top) {
    int count = members > 1 ? 1 : 0;
    for (; members > top; members = (members + radix - 1) / radix) {
      ++count;
    }
    return count;
  };
  return levels(topology.host_count(), 4, 8) + (topology.shared_memory
                                                    ? levels(topology.largest_host, 16, 16)
                                                    : levels(topology.largest_host, 4, 8));
}

void expect_few_connections(const Traffic& traffic, const Topology& topology) {
  if (!topology.all_share_memory()) {
    EXPECT_LE(traffic.most_peers, 7 * std::bit_width(static_cast<unsigned>(topology.size())));
  }
}

/// ports.cpp has the bytes.
void expect_bounded_connections(const Traffic& traffic, const Topology& topology) {
  EXPECT_TRUE(topology.all_share_memory() || traffic.most_peers < 192) << traffic.most_peers;
}

TEST(Plans, SmallAllReduceGoesUpAndDownTheTreeLessOneHop) {
  for (const auto& [name, topology] : placements()) {
    SCOPED_TRACE(name);
    auto collective = Collective::in_place(Verb::all_reduce, topology.size(), few);
    const Traffic traffic = collective.run(topology);
    ASSERT_EQ(collective.in,
              std::vector(topology.size(), std::vector<Elements>{reduction_of(topology, 0, few)}));
    EXPECT_LE(traffic.hops, std::max(2 * height_of(topology) - 1, 0));
    EXPECT_GE(traffic.hops, height_of(topology));
    expect_few_connections(traffic, topology);
  }
}

TEST(Plans, BarrierReachesEveryoneOverFewConnections) {
  for (const auto& [name, topology] : placements()) {
    SCOPED_TRACE(name);
    const Traffic traffic = Collective::in_place(Verb::barrier, topology.size(), 0).run(topology);
    EXPECT_GE(traffic.hops, height_of(topology));
    expect_few_connections(traffic, topology);
  }
}

TEST(Plans, LargeAllReduceFollowsTheTreeOnAnyRoute) {
  for (const auto& [name, topology] : placements(in_teams)) {
    SCOPED_TRACE(name);
    auto collective = Collective::in_place(Verb::all_reduce, topology.size(), many);
    const Traffic traffic = collective.run(topology);
    const Elements expected = reduction_of(topology, 0, many);
    for (const std::vector<Elements>& parts : collective.in) {
      ASSERT_TRUE(parts.front() == expected);
    }
    expect_bounded_connections(traffic, topology);
  }
}

TEST(Plans, LargeAllReduceMovesTheLeastPossiblePerRank) {
  for (int size = 2; size <= 16; ++size) {
    for (const auto& [name, topology] : placements_of(size)) {
      if (height_of(topology) == 1) {
        SCOPED_TRACE(name);
        const std::size_t share = 32768;
        const Traffic traffic = Collective::in_place(Verb::all_reduce, size, size * share)
                                    .run(topology, detail::Medium::of(topology));
        EXPECT_LE(traffic.most_bytes_in, 2 * (size - 1) * share * element_bytes * 101 / 100);
        EXPECT_LE(traffic.most_bytes_out, 2 * (size - 1) * share * element_bytes * 101 / 100);
      }
    }
  }
}

TEST(Plans, SmallAllReduceTakesTwoHopsOnUpTo32Hosts) {
  for (int size = 2; size <= 32; ++size) {
    const Traffic traffic =
        Collective::in_place(Verb::all_reduce, size, few).run(placements_of(size)[2].topology);
    EXPECT_EQ(traffic.hops, size <= 8 ? 1 : 2) << size;
  }
}

TEST(Plans, LargeCallsAreRightOnAThousandHosts) {
  const Topology topology = placements_of(1001)[2].topology;
  const Elements sum = reduction_of(topology, 0, many);
  auto everywhere = Collective::in_place(Verb::all_reduce, 1001, many);
  expect_bounded_connections(everywhere.run(topology), topology);
  EXPECT_TRUE(everywhere.in == std::vector(1001, std::vector<Elements>{sum}));
  auto at_root = Collective::in_place(Verb::reduce, 1001, many, 1000);
  expect_bounded_connections(at_root.run(topology), topology);
  EXPECT_TRUE(at_root.in.back().front() == sum);
}

/// Ranks in order, bound to NUMA nodes of `per_node` and sockets of `per_socket`.
Topology bound_in_order(int size, int per_host, int per_socket, int per_node) {
  std::vector<int> hosts(size);
  std::vector<detail::Locality> localities(size);
  for (int rank = 0; rank < size; ++rank) {
    hosts[rank] = rank / per_host;
    localities[rank] = {rank % per_host / per_node, rank % per_host / per_socket};
  }
  return {hosts, true, localities};
}

/// From the runs of `length` ranks to those after them, and to those before.
std::pair<std::size_t, std::size_t> bytes_between_runs(const Traffic& traffic, int length) {
  std::pair<std::size_t, std::size_t> bytes;
  for (const auto& [ends, sent] : traffic.bytes_by_sender_and_reader) {
    if (ends.first / length != ends.second / length) {
      (ends.first < ends.second ? bytes.first : bytes.second) += sent;
    }
  }
  return bytes;
}

TEST(Plans, AByteCrossesBetweenTwoSocketsOnceEachWay) {
  constexpr std::size_t bytes = many * element_bytes;
  for (const bool lending : {false, true}) {
    Topology topology = bound_in_order(128, 128, 64, 32);
    topology.lending = lending;
    auto collective = Collective::in_place(Verb::all_reduce, 128, many);
    EXPECT_EQ(bytes_between_runs(collective.run(topology), 64), std::pair(bytes, bytes));
    EXPECT_EQ(collective.in.back().front(), reduction_of(topology, 0, many));
    const Traffic spread = Collective::in_place(Verb::broadcast, 128, many, 70).run(topology);
    EXPECT_EQ(bytes_between_runs(spread, 64), std::pair(std::size_t{0}, bytes));
  }
}

TEST(Plans, BindingChangesNoResultAndNoSmallCallsHops) {
  for (const auto [size, per_host, per_socket, per_node] :
       {std::array{4, 4, 2, 2}, {12, 12, 6, 3}, {24, 24, 12, 4}, {21, 16, 8, 2}, {70, 32, 16, 8}}) {
    SCOPED_TRACE(size);
    const Topology bound = bound_in_order(size, per_host, per_socket, per_node);
    const Topology unbound = bound_in_order(size, per_host, per_host, per_host);
    for (const Verb verb : {Verb::all_reduce, Verb::reduce, Verb::broadcast}) {
      for (const std::size_t count : {few, many}) {
        auto one = Collective::in_place(verb, size, count, verb == Verb::all_reduce ? 0 : size / 2);
        auto other = one;
        const int extra_hops = one.run(bound).hops - other.run(unbound).hops;
        EXPECT_TRUE(one.in == other.in);
        EXPECT_TRUE(count == many || extra_hops == 0);
      }
    }
  }
}

TEST(Plans, EveryRankOfALargeHostCarriesAShareToTheOther) {
  constexpr std::size_t share = 16;
  const Traffic traffic =
      Collective::in_place(Verb::all_reduce, 128, 64 * share).run(bound_in_order(128, 64, 64, 64));
  for (int rank = 0; rank < 64; ++rank) {
    EXPECT_EQ(traffic.bytes_by_sender_and_reader.at({rank, rank + 64}), share * element_bytes);
  }
}

TEST(Plans, ScansFollowTheTreeOverTheFlatListInLogarithmicHops) {
  for (const auto& [name, topology] : placements({127, 1000})) {
    for (const Verb verb : {Verb::scan, Verb::exclusive_scan}) {
      SCOPED_TRACE(name);
      const std::size_t count = topology.size() % 3 == 1 && topology.size() < 200 ? 203 : few;
      auto collective = Collective::in_place(verb, topology.size(), count);
      const Traffic traffic = collective.run(topology);
      for (std::size_t index = 0; index < count; index += 4) {
        Elements so_far;
        for (int rank = 0; rank < topology.size(); ++rank) {
          so_far.push_back(combine(rank, 0) + index);
          const std::span included(so_far.data(), verb == Verb::scan ? rank + 1 : rank);
          ASSERT_EQ(collective.in[rank][0][index],
                    included.empty() ? 0 : combine_as_tree(included));
        }
      }
      const auto stages = static_cast<int>(std::bit_width(topology.size() - 1U));
      EXPECT_LE(traffic.most_peers, stages);
      EXPECT_LE(traffic.most_bytes_out, stages * count * element_bytes);
      EXPECT_TRUE(count != few || traffic.hops <= stages);
    }
  }
}

TEST(Plans, ReduceLeavesTheOthersAlone) {
  for (const auto& [name, topology] : placements(in_teams)) {
    for (const std::size_t count : {few, many}) {
      SCOPED_TRACE(name);
      const int root = topology.size() * 2 / 3;
      auto collective = Collective::in_place(Verb::reduce, topology.size(), count, root);
      auto expected = collective.in;
      expected[root] = {reduction_of(topology, 0, count)};
      const Traffic traffic = collective.run(topology);
      ASSERT_TRUE(collective.in == expected);
      expect_bounded_connections(traffic, topology);
    }
  }
}

TEST(Plans, BroadcastSendsEachByteToEachHostOnce) {
  for (const auto& [name, topology] : placements(in_teams)) {
    for (const std::size_t count : {few, many}) {
      SCOPED_TRACE(name);
      const int root = count == few ? topology.size() - 1 : topology.size() / 3;
      auto collective = Collective::in_place(Verb::broadcast, topology.size(), count, root);
      const Traffic traffic = collective.run(topology);
      ASSERT_TRUE(collective.in ==
                  std::vector(topology.size(), std::vector<Elements>{values_of(root, 0, count)}));
      EXPECT_EQ(traffic.bytes_between_hosts, (topology.host_count() - 1) * count * element_bytes);
      expect_bounded_connections(traffic, topology);
      if (count == few) {
        expect_few_connections(traffic, topology);
        EXPECT_LE(traffic.hops, height_of(topology));
      }
    }
  }
}

/// Differs by pair, and is sometimes zero.
std::size_t uneven_count(int from, int to) { return (from * 7 + to * 3 + 1) % 5 * 9; }

/// Buffers for a collective in which `count(from, to)` elements go between each pair.
template <class Count>
Collective between_pairs(Verb verb, int size, const Count& count) {
  Collective collective{verb, size / 2};
  const bool many_in = verb != Verb::gather && verb != Verb::all_gather;
  const bool many_out = verb != Verb::scatter && verb != Verb::reduce_scatter;
  for (int rank = 0; rank < size; ++rank) {
    auto& in = collective.in.emplace_back();
    auto& out = collective.out.emplace_back();
    for (int part = 0; part < size; ++part) {
      if (many_in || part == 0) {
        in.push_back(values_of(rank, part, count(rank, part)));
      }
      if (many_out || part == 0) {
        out.emplace_back(count(part, rank));
      }
    }
  }
  return collective;
}

TEST(Plans, AllGatherAndGatherCollectEveryPart) {
  const auto count = [](int from, int /*to*/) { return uneven_count(from, 0); };
  for (const auto& [name, topology] : placements(in_teams)) {
    SCOPED_TRACE(name);
    std::vector<Elements> expected;
    std::size_t total = 0;
    for (int rank = 0; rank < topology.size(); ++rank) {
      total += expected.emplace_back(values_of(rank, 0, count(rank, 0))).size();
    }
    auto all_gather = between_pairs(Verb::all_gather, topology.size(), count);
    const Traffic traffic = all_gather.run(topology);
    ASSERT_TRUE(all_gather.out == std::vector(topology.size(), expected));
    EXPECT_EQ(traffic.bytes_between_hosts, (topology.host_count() - 1) * total * element_bytes);

    auto gather = between_pairs(Verb::gather, topology.size(), count);
    gather.run(topology);
    ASSERT_TRUE(gather.out[gather.root] == expected);
  }
}

TEST(Plans, ReduceScatterAndScatterHandOutEveryPart) {
  const auto count = [](int /*from*/, int to) { return uneven_count(0, to); };
  for (const auto& [name, topology] : placements(in_teams)) {
    SCOPED_TRACE(name);
    auto reduce_scatter = between_pairs(Verb::reduce_scatter, topology.size(), count);
    reduce_scatter.run(topology);
    auto scatter = between_pairs(Verb::scatter, topology.size(), count);
    scatter.run(topology);
    for (int rank = 0; rank < topology.size(); ++rank) {
      ASSERT_EQ(reduce_scatter.out[rank].front(), reduction_of(topology, rank, count(0, rank)));
      ASSERT_EQ(scatter.out[rank].front(), values_of(scatter.root, rank, count(0, rank)));
    }
  }
}

TEST(Plans, PartsReachTheirOwnersAcrossSockets) {
  const Topology topology = bound_in_order(21, 16, 8, 2);
  const auto count = [](int /*from*/, int /*to*/) { return std::size_t{40}; };
  auto reduce_scatter = between_pairs(Verb::reduce_scatter, 21, count);
  auto all_gather = between_pairs(Verb::all_gather, 21, count);
  reduce_scatter.run(topology);
  all_gather.run(topology);
  for (int rank = 0; rank < 21; ++rank) {
    EXPECT_EQ(reduce_scatter.out[rank].front(), reduction_of(topology, rank, 40));
    EXPECT_EQ(all_gather.out[rank], all_gather.out[0]);
    EXPECT_EQ(all_gather.out[0][rank], values_of(rank, 0, 40));
  }
}

TEST(Plans, AllToAllDeliversUnevenParts) {
  for (const int size : {1, 2, 3, 4, 5, 8, 17, 64, 127}) {
    auto collective = between_pairs(Verb::all_to_all, size, uneven_count);
    collective.run(placements_of(size)[2 + (size % 3)].topology);
    for (int to = 0; to < size; ++to) {
      for (int from = 0; from < size; ++from) {
        ASSERT_EQ(collective.out[to][from], collective.in[from][to]);
      }
    }
  }
}

}  // namespace
}  // namespace hocket::test
