// Reductions whose op is a function.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Functions);

/// Combines neither associatively nor commutatively, so a result shows its whole tree.
struct Trail {
  std::uint32_t path;
  std::uint32_t ranks;
  std::uint32_t index;

  friend bool operator==(const Trail&, const Trail&) = default;
};

Trail join(const Trail& left, const Trail& right) {
  return {(left.path * 31) + (right.path * right.path) + 7, left.ranks + right.ranks,
          left.index == right.index ? left.index : ~0U};
}

Trail tree_over(int first, int ranks, std::uint32_t index) {
  if (ranks == 1) {
    return {first + (index * 3) + 1, 1, index};
  }
  const int split = static_cast<int>(std::bit_floor(ranks - 1U));
  return join(tree_over(first, split, index), tree_over(first + split, ranks - split, index));
}

std::vector<Trail> trails(int first, int ranks, std::size_t count, std::size_t offset = 0) {
  std::vector<Trail> all(count);
  for (std::size_t index = 0; index < count; ++index) {
    all[index] = tree_over(first, ranks, offset + index);
  }
  return all;
}

void check_each_reduction(Communicator& world, std::size_t count, const auto& op) {
  SCOPED_TRACE(count);
  const int rank = world.rank();
  const int root = world.size() / 2;
  const std::vector<Trail> own = trails(rank, 1, count);
  const std::vector<Trail> total = trails(0, world.size(), count);
  std::vector<std::vector<Trail>> results(6, own);
  std::array requests{world.all_reduce_async(results[0], op),
                      world.reduce_async(results[1], root, op), world.scan_async(results[2], op)};
  world.exclusive_scan(results[3], op);
  world.all_reduce(own, results[4], op);
  world.reduce(own, rank == root ? Buffer(results[5]) : Buffer(), root, op);
  wait_all(requests);
  EXPECT_TRUE(results[0] == total);
  EXPECT_TRUE(results[1] == (rank == root ? total : own));
  EXPECT_TRUE(results[2] == trails(0, rank + 1, count));
  EXPECT_TRUE(results[3] == (rank > 0 ? trails(0, rank, count) : own));
  EXPECT_TRUE(results[4] == total);
  EXPECT_TRUE(results[5] == results[1]);
}

/// `join` on items of so many trails each.
ReduceFunction in_runs_of(std::size_t length) {
  return {length * sizeof(Trail), [=](const void* left, void* right, std::size_t count) {
            for (std::size_t index = 0; index < count * length; ++index) {
              Trail& into = static_cast<Trail*>(right)[index];
              into = join(static_cast<const Trail*>(left)[index], into);
            }
          }};
}

void check_every_method(Communicator& world) {
  for (const std::size_t count : {0, 1, 5, 12'001}) {
    check_each_reduction(world, count, join);
  }
  check_each_reduction(world, 12'000, in_runs_of(12'000));
  check_each_reduction(world, 12'000, in_runs_of(6'000));

  std::vector<std::vector<Trail>> parts;
  parts.reserve(world.size());
  for (int owner = 0; owner < world.size(); ++owner) {
    parts.push_back(trails(world.rank(), 1, owner * 700, owner));
  }
  std::vector<Trail> share(world.rank() * 700);
  world.reduce_scatter(parts, share, join);
  EXPECT_TRUE(share == trails(0, world.size(), share.size(), world.rank()));
}

TEST_P(Functions, FollowTheTreeOverRanks) {
  for (const int ranks : {1, 2, 3, 4, 7}) {
    launch(ranks, check_every_method);
  }
}

TEST_P(Functions, KeepTheOrderOfRanksAmongInterleavedHosts) {
  const Hosts hosts(3);
  if (!hosts) {
    return skip_without("network namespaces");
  }
  launch_on(hosts, {2, 0, 1, 0, 2}, [](Communicator& world) {
    check_every_method(world);
    EXPECT_EQ(world.host(), (std::array{0, 1, 2, 1, 0}[world.rank()]));
    EXPECT_EQ(world.local_rank(), world.rank() >= 3 ? 1 : 0);
    EXPECT_EQ(world.local_size(), world.rank() == 2 ? 1 : 2);
    EXPECT_EQ(world.split(world.host()).rank(), world.local_rank());
  });
}

TEST_P(Functions, MayBeAnyCallable) {
  launch(3, [](Communicator& world) {
    struct Best {
      float score;
      int rank;
    } best{world.rank() == 1 ? 9.0F : 2.0F, world.rank()};
    world.all_reduce(best, [](Best a, Best b) { return b.score > a.score ? b : a; });
    EXPECT_EQ(best.rank, 1);

    int total = 0;
    world.all_reduce(world.rank() + 1, total, std::multiplies());
    EXPECT_EQ(total, 6);
    world.scan(total, [](auto a, auto b) { return a + b; });
    EXPECT_EQ(total, 6 * (world.rank() + 1));

    const Tensor rows = numbers(20, world.rank()).to({}).view({10, 2});
    world.all_reduce(rows.narrow(1, 1, 1), [](int a, int b) { return std::max(a, b); });
    EXPECT_TRUE(counts_from(rows.narrow(1, 0, 1).reshape({10}), world.rank(), 2));
    EXPECT_TRUE(counts_from(rows.narrow(1, 1, 1).reshape({10}), 3, 2));
  });
}

TEST_P(Functions, ThatDoNotSuitTheDataAreRefused) {
  launch(2, [](Communicator& world) {
    const Tensor data = numbers(5, 0).to({});
    expect_error({ErrorCode::invalid_argument, {}, {"float32", "int32"}},
                 [&] { world.all_reduce(data, std::plus<float>()); });
    expect_error({ErrorCode::invalid_argument, {}, {"20 bytes", "items of 12"}},
                 [&] { world.all_reduce(data, in_runs_of(1)); });
    expect_error({ErrorCode::invalid_argument, {}, {"empty function"}},
                 [&] { world.scan(data, ReduceFunction()); });
    world.all_reduce(data, std::plus<int>());
    EXPECT_TRUE(counts_from(data, 0, 2));
  });
}

TEST_P(Functions, AreCheckedAgainstOtherRanksCalls) {
  const auto check = [](const RankBody& call) {
    launch(2, [&](Communicator& world) {
      expect_error({ErrorCode::mismatch, {}, {"function"}}, [&] { call(world); });
    });
  };
  check([](Communicator& world) {
    int value = 1;
    world.rank() == 0 ? world.all_reduce(value) : world.all_reduce(value, std::plus());
  });
  check([](Communicator& world) {
    std::vector<int> values(world.rank() == 0 ? 4 : 400'000);
    world.all_reduce(values, std::plus());
  });
  check([](Communicator& world) {
    std::vector<int> values(3);
    ReduceFunction function = in_runs_of(1);
    function.name = world.rank() == 0 ? "one function" : "another";
    world.all_reduce(values, function);
  });
}

TEST_P(Functions, OfItemsOfDifferentSizesAreAMismatch) {
  launch(2, [](Communicator& world) {
    std::vector<int> values(4);
    const ReduceFunction function{sizeof(int) * (world.rank() + 1),
                                  [](const void*, void*, std::size_t) {}};
    expect_error({ErrorCode::mismatch}, [&] { world.all_reduce(values, function); });
  });
}

TEST_P(Functions, CannotCloseTheirGroup) {
  launch(2, [](Communicator& world) {
    int value = 1;
    world.all_reduce(value, [&](int a, int b) {
      expect_error({ErrorCode::invalid_argument}, [&] { world.close(); });
      return a + b;
    });
    EXPECT_EQ(value, 2);
  });
}

TEST_P(Functions, ThatThrowOrCallTheirGroupFailIt) {
  for (const bool calls_group : {false, true}) {
    launch(3, [=](Communicator& world) {
      const auto op = [&](int a, int b) {
        if (world.rank() == 1) {
          calls_group ? world.barrier() : throw std::runtime_error("no such pair");
        }
        return a + b;
      };
      std::vector<int> values(100'000);
      expect_error(
          {ErrorCode::system, {{1}}, {calls_group ? "its own communicator" : "no such pair"}},
          [&] { world.all_reduce(values, op); });
    });
  }
}

}  // namespace
}  // namespace hocket::test
