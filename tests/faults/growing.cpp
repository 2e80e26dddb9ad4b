// Taking new ranks in.

#include <gmock/gmock.h>

#include <filesystem>

#include "faults/joining.hpp"
#include "rendezvous/invitation.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

using testing::ElementsAre;

HOCKET_CHANNEL_SUITE(Grow);

TEST_P(Grow, NewcomersFollowTheOldRanksAndEveryCallWorks) {
  Joining job(2);
  spawn({.count = 4}, [&](int me) {
    Communicator world = job.is_founder(me) ? job.found() : job.join();
    if (job.is_founder(me)) {
      await_newcomers(world, 2);
      Communicator old = std::move(world);
      world = old.grow();
      expect_error({ErrorCode::invalid_argument, {}, {"closed"}}, [&] { old.barrier(); });
    }
    EXPECT_THAT(names_in(world, me),
                testing::AnyOf(ElementsAre(0, 1, 2, 3), ElementsAre(0, 1, 3, 2)));
    EXPECT_EQ(world.newcomers(), 0);
    Checker checker(world);
    checker.check_each_verb({.count = 3});
    checker.check({.count = 200'000});
    Communicator half = world.split(world.rank() % 2);
    EXPECT_EQ(names_in(half, me).size(), 2);
    world = world.grow();
    EXPECT_EQ(names_in(world, me).size(), 4);
  });
}

TEST_P(Grow, TheInvitationOutlivesRankZeroAndNewcomersInviteInTurn) {
  Joining job(2);
  Victim victim;
  Latch has_shrunk(1);
  SharedText second_invitation;
  spawn({.count = 4, .signals = {{0, SIGKILL}, {1, SIGKILL}}}, [&](int me) {
    const auto lose_rank_zero = [&](Communicator& world) {
      expect_error({ErrorCode::peer_failed, {{0}}}, [&] {
        world.barrier();
        if (world.rank() == 0) {
          victim.die_in(10ms);
        }
        reduce_for_ever(world, 10);
      });
      world = world.shrink();
    };
    if (me == 2) {
      has_shrunk.wait();
    }
    Communicator world = me < 2    ? job.found()
                         : me == 2 ? job.join()
                                   : init({.init_method = second_invitation.read()});
    if (me < 2) {
      lose_rank_zero(world);
      has_shrunk.count_down();
      await_newcomers(world, 1);
      world = world.grow();
    }
    if (me < 3) {
      lose_rank_zero(world);
      second_invitation.post(world.invitation());
      await_newcomers(world, 1);
      world = world.grow();
    }
    EXPECT_THAT(names_in(world, me), ElementsAre(2, 3));
  });
}

TEST_P(Grow, LosesNoMessageWhoseSendHasReturned) {
  launch(3, [](Communicator& world) {
    constexpr int count = 100;  // Of 8 KB each, which is more than a link holds.
    for (int number = 0; number < count; ++number) {
      for (int to = 0; to < world.size(); ++to) {
        world.send(std::vector<int>(2000, number + world.rank()), to, number % 2);
      }
    }
    world = world.grow();
    world.send(-1, world.rank());
    world = world.grow();
    for (int from = 0; from < world.size(); ++from) {
      for (int number = 0; number < count; ++number) {
        std::vector<int> got(2000);
        ASSERT_EQ(world.recv(got, from, any_tag).tag, number % 2);
        ASSERT_THAT(got, testing::Each(number + from));
      }
    }
    int last = 0;
    world.recv(last, world.rank());
    EXPECT_EQ(last, -1);
  });
}

TEST_P(Grow, AWorldOfOneGrows) {
  Joining job(1);
  const Environment reachable{{"HOCKET_INTERFACE", "eth0"}};
  spawn({.count = 2, .environment = ranks_are_apart() ? reachable : Environment()}, [&](int me) {
    Communicator world = me == 0 ? job.found() : job.join();
    if (me == 0) {
      await_newcomers(world, 1);
      world = world.grow();
    }
    EXPECT_THAT(names_in(world, me), ElementsAre(0, 1));
  });
}

TEST_P(Grow, ASubgroupHasNewcomersOfItsOwn) {
  SharedText invitation;
  spawn({.count = 3}, [&](int me) {
    if (me == 2) {
      Communicator group = init({.init_method = invitation.read()});
      EXPECT_THAT(names_in(group, me), ElementsAre(1, 0, 2));
      return;
    }
    Communicator world = init({.world_size = 2});
    Communicator group = world.subgroup({1, 0});
    if (me == 0) {
      invitation.post(group.invitation());
    }
    await_newcomers(group, 1);
    EXPECT_EQ(world.newcomers(), 0);
    group = group.grow();
    EXPECT_THAT(names_in(group, me), ElementsAre(1, 0, 2));
    EXPECT_THAT(names_in(world, me), ElementsAre(0, 1));
  });
}

TEST_P(Grow, ItsCallsPairWithNoOthers) {
  launch(2, [](Communicator& world) {
    Communicator twin = world.split(0);
    int one = 1;
    expect_error({ErrorCode::mismatch, {}, {"newcomers()", "all_reduce(int32 x 1"}},
                 [&] { world.rank() == 0 ? void(world.newcomers()) : world.all_reduce(one); });
    expect_error({ErrorCode::mismatch, {}, {"grow()", "barrier()"}},
                 [&] { twin.rank() == 0 ? void(twin.grow()) : twin.barrier(); });
  });
}

// The delays spread the death over the steps of grow().
TEST_P(Grow, AMemberThatDiesMeanwhileLeavesTheRestOneGroup) {
  for (int round = 0; round < 8; ++round) {
    const int doomed = round % 2 == 0 ? 0 : 2;
    Joining job(3);
    Victim victim;
    spawn({.count = 4, .signals = {{doomed, SIGKILL}}}, [&](int me) {
      Communicator world = job.is_founder(me) ? job.found() : job.join();
      if (job.is_founder(me)) {
        await_newcomers(world, 1);
      }
      if (me == doomed) {
        victim.die_in(round * round * 250us);
      }
      std::vector<int> wanted{0, 1, 2, 3};
      std::erase(wanted, doomed);
      for (std::vector<int> names; names != wanted;) {
        try {
          if (world.newcomers() > 0) {
            world = world.grow();
          } else {
            names = names_in(world, me);
          }
        } catch (const Error& error) {
          ASSERT_EQ(error.code(), ErrorCode::peer_failed) << error.what();
          world = world.shrink();
        }
      }
    });
  }
}

using GrowOnce = OnChannel;
INSTANTIATE_TEST_SUITE_P(, GrowOnce, testing::Values("auto"));

TEST_P(GrowOnce, ManyEpochsLeaveNothingBehind) {
  launch(3, [](Communicator& world) {
    const auto descriptors = [&] {
      world = world.grow();
      names_in(world, world.rank());
      return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    const auto at_first = descriptors();
    for (int epoch = 2; epoch < 50; ++epoch) {
      descriptors();
    }
    EXPECT_LE(descriptors(), at_first + 8);
    Communicator pair = world.split(0);
    pair.abort();
    expect_error({ErrorCode::aborted, {}, {R"("world/epoch 50/color 0")"}},
                 [&] { pair.barrier(); });
  });
}

TEST_P(GrowOnce, ANewcomerOnADeadRanksPortIsNotTakenForIt) {
  const std::string port = std::to_string(reserve_port());
  Joining job(2);
  Victim victim;
  Latch has_shrunk(1);
  spawn({.count = 3, .signals = {{1, SIGKILL}}}, [&](int me) {
    if (me == 2) {
      has_shrunk.wait();
      Communicator world = job.join({.port_range = port});
      EXPECT_THAT(names_in(world, me), ElementsAre(0, 2));
      return;
    }
    Communicator world = job.found({.port_range = me == 1 ? port : ""});
    if (me == 1) {
      victim.die_in(10ms);
    }
    expect_error({ErrorCode::peer_failed}, [&] { reduce_for_ever(world, 10); });
    world = world.shrink();
    has_shrunk.count_down();
    await_newcomers(world, 1);
    world = world.grow();
    EXPECT_THAT(names_in(world, me), ElementsAre(0, 2));
  });
}

// Rank 0 has no connection to rank 3 until it dials it in the vote.
TEST_P(GrowOnce, ANewcomerThatWaitsOnADeadRanksPortDoesNotHoldUpTheVote) {
  const std::string port = std::to_string(reserve_port());
  Joining job(8);
  Victim victim;
  Latch has_died(7);
  Latch may_shrink(1);
  spawn({.count = 9, .signals = {{3, SIGKILL}}}, [&](int me) {
    if (me == 8) {
      has_died.wait();
      std::this_thread::sleep_for(100ms);
      const std::jthread once_it_waits([&] {
        std::this_thread::sleep_for(500ms);
        may_shrink.count_down();
      });
      job.join({.port_range = port}).barrier();
      return;
    }
    Communicator world = init({.world_size = 8, .port_range = me == 3 ? port : ""});
    job.publish(world);
    if (me == 3) {
      victim.die_in(100ms);
    }
    int never = 0;
    expect_error({ErrorCode::peer_failed}, [&] { world.recv(never, (me + 1) % 8); });
    has_died.count_down();
    may_shrink.wait();
    const Stopwatch stopwatch;
    world = world.shrink();
    EXPECT_TRUE(stopwatch.is_within(3s));
    await_newcomers(world, 1);
    world.grow().barrier();
  });
}

TEST(Invitation, NamesAFewDozenSpreadOverTheHosts) {
  for (const auto& [hosts, ranks_per_host] : {std::pair(4, 64), std::pair(128, 8)}) {
    std::vector<detail::Peer> peers(hosts * ranks_per_host);
    std::vector<const detail::Peer*> all;
    for (detail::Peer& peer : peers) {
      peer.host = all.size() / ranks_per_host;
      peer.tcp_address = detail::meeting::loopback_ips()[0].at(1);
      all.push_back(&peer);
    }
    const std::string text = detail::Invitation::naming(all, 1, {}).to_text();
    EXPECT_THAT(text, testing::MatchesRegex("hocket://[0-9a-f]+"));
    std::vector<int> per_quarter(4);
    const detail::Invitation invitation = detail::Invitation::from_text(text).value();
    for (const auto& member : invitation.members) {
      ++per_quarter.at(member.host * 4 / hosts);
    }
    EXPECT_THAT(per_quarter, testing::Each(8));
  }
}

}  // namespace
}  // namespace hocket::test
