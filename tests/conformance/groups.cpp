// split and subgroup.

#include <limits>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Groups);

/// Checks that `group` holds these world ranks, in this order, and works.
void expect_members(Communicator& group, const Communicator& world,
                    const std::vector<int>& members) {
  ASSERT_EQ(group.size(), std::ssize(members));
  EXPECT_EQ(members.at(group.rank()), world.rank());
  std::vector<int> gathered(members.size());
  group.all_gather(world.rank(), gathered);
  EXPECT_EQ(gathered, members);
  Checker(group).check_small_and_large();
}

TEST_P(Groups, SplitOrdersByKeyThenRank) {
  launch(6, [](Communicator& world) {
    using Limits = std::numeric_limits<int>;
    constexpr std::array colors{-5, Limits::max(), -5, 0, -5, Limits::max()};
    constexpr std::array keys{Limits::max(), 3, Limits::min(), 0, Limits::max(), 3};
    const std::map<int, std::vector<int>> members{
        {-5, {2, 0, 4}}, {0, {3}}, {Limits::max(), {1, 5}}};
    const int color = colors.at(world.rank());
    Communicator group = world.split(color, keys.at(world.rank()));
    expect_members(group, world, members.at(color));
    expect_members(world, world, {0, 1, 2, 3, 4, 5});
  });
}

TEST_P(Groups, OnlyMembersCallSubgroup) {
  Latch members_finished(3);
  launch(5, [&](Communicator& world) {
    if (world.rank() % 2 == 0) {
      Communicator group = world.subgroup({4, 0, 2});
      expect_members(group, world, {4, 0, 2});
      members_finished.count_down();
    }
    members_finished.wait();
    Communicator alone = world.subgroup({world.rank()});
    expect_members(alone, world, {world.rank()});
    world.barrier();
  });
}

TEST_P(Groups, NestAndOutliveTheirParents) {
  launch(5, [](Communicator& world) {
    Communicator reversed = world.split(0, -world.rank());
    world.close();
    Communicator half = reversed.split(reversed.rank() % 2);
    Communicator rotated =
        half.subgroup(half.size() == 3 ? std::vector{1, 2, 0} : std::vector{1, 0});
    reversed.close();
    half.close();
    expect_members(rotated, world,
                   world.rank() % 2 == 0 ? std::vector{2, 0, 4} : std::vector{1, 3});
  });
}

TEST_P(Groups, OfTheSameRanksKeepTheirTrafficApart) {
  launch(3, [](Communicator& world) {
    std::vector<Communicator> groups;
    groups.push_back(world.subgroup({0, 1, 2}));
    groups.push_back(world.subgroup({0, 1, 2}));
    groups.push_back(world.split(0));
    groups.push_back(groups.back().subgroup({0, 1, 2}));

    // Each rank starts with another group, but on a GPU, where NCCL needs one order.
    const int me = world.rank();
    const int first = test_device() == Device() ? me : 0;
    std::vector<Tensor> sums(groups.size());
    std::vector<Request> requests;
    for (int step = 0; step < 4; ++step) {
      const int index = (step + first) % 4;
      sums[index] = numbers(50'000, index);
      requests.push_back(groups[index].all_reduce_async(sums[index]));
      requests.push_back(groups[index].send_async(numbers(1, index), (me + 1) % 3));
    }
    for (int index = 0; index < 4; ++index) {
      const Tensor out = numbers(1, -1);
      groups[index].recv(out, any_source);
      EXPECT_TRUE(counts_from(out, index));
    }
    for (Request& request : requests) {
      request.wait();
    }
    for (int index = 0; index < 4; ++index) {
      EXPECT_TRUE(counts_from(sums[index], 3 * index, 3));
    }
  });
}

TEST_P(Groups, MayBeMadeInAnotherOrderOnEachRank) {
  launch(3, [](Communicator& world) {
    const int me = world.rank();
    Communicator with_next = world.subgroup({me, (me + 1) % 3});
    Communicator with_previous = world.subgroup({(me + 2) % 3, me});
    const Tensor out = numbers(3, -1);
    const bool sends_first = me > 0;  // NCCL needs an order that all ranks' calls fit.
    Request sent = sends_first ? with_next.broadcast_async(numbers(3, me), 0) : Request();
    with_previous.broadcast(out, 0);
    sends_first ? void(sent.wait()) : with_next.broadcast(numbers(3, me), 0);
    EXPECT_TRUE(counts_from(out, (me + 2) % 3));
  });
}

TEST_P(Groups, ComeAndGoManyTimes) {
  launch(4, [](Communicator& world) {
    for (int round = 0; round < 40; ++round) {
      Communicator group =
          round % 2 == 0 ? world.subgroup({0, 1, 2, 3}) : world.split(world.rank() / 2);
      if (round % 5 != 0) {  // The rest are never used.
        Checker(group).check({.verb = all_verbs.at(round % all_verbs.size()), .count = round});
      }
    }
  });
}

}  // namespace
}  // namespace hocket::test
