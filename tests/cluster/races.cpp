// Narrow races, each staged so that some of its seeds are sure to hit it.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include "cluster/cluster.hpp"
#include "cluster/workload.hpp"

namespace hocket::test {
namespace {

using testing::ElementsAre;

TEST(Races, OneSeedIsOneRun) {
  auto* ends = static_cast<TimePoint*>(mmap(nullptr, 3 * sizeof(TimePoint), PROT_READ | PROT_WRITE,
                                            MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int run = 0; run < 3; ++run) {
    Cluster::for_seed(run < 2 ? 1 : 2, [&](Cluster& cluster) {
      cluster.run(4, [](Communicator& world) {
        for (int call = 0; call < 20; ++call) {
          make_random_call(world, call);
        }
      });
      ends[run] = cluster.now();
    });
  }
  EXPECT_EQ(ends[0], ends[1]);
  EXPECT_NE(ends[0], ends[2]);
}

// Two ranks that dial each other at once have two connections. The one without the last words may
// be the first to end.
TEST(Races, LastWordsOnASecondConnectionAreHeard) {
  Cluster::for_seeds(2500, [](Cluster& cluster) {
    cluster.run(2, [&](Communicator& world) {
      if (world.rank() == 0) {
        world.abort();
        cluster.kill(0);
      }
      const std::optional<Error> error = error_of([&] { world.barrier(); });
      ASSERT_TRUE(error);
      EXPECT_EQ(error->code(), ErrorCode::aborted) << error->what();
    });
  });
}

TEST(Races, SurvivorsAgreeThoughEachLeaderDiesDuringTheVote) {
  Cluster::for_seeds(100, [](Cluster& cluster) {
    std::set<std::vector<int>> outcomes;
    cluster.run(6, [&](Communicator& world) {
      const int rank = world.rank();
      world.barrier();
      cluster.sleep(1s);
      if (rank < 3) {
        cluster.kill(rank, cluster.dice().up_to(20ms));
      }
      do {
        world = world.shrink();
      } while (error_of([&] { world.barrier(); }) || world.size() > 3);
      std::vector<int> members(world.size());
      world.all_gather(rank, members);
      outcomes.insert(members);
    });
    EXPECT_THAT(outcomes, ElementsAre(ElementsAre(3, 4, 5)));
  });
}

TEST(Races, SurvivorsPassOverSilentLeadersWhichCannotGoOnLater) {
  Cluster::for_seeds(50, [](Cluster& cluster) {
    cluster.run(5, [&](Communicator& world) {
      const int rank = world.rank();
      world.barrier();
      if (rank < 2) {
        cluster.stop(rank, {}, 4 * Cluster::timeout);
        EXPECT_TRUE(error_of([&] { world = world.shrink(); })) << "went on as " << world.size();
        return;
      }
      cluster.sleep(1s);
      world = world.shrink();
      EXPECT_EQ(world.size(), 3);
      cluster.sleep(6 * Cluster::timeout);
      world.barrier();
    });
  });
}

TEST(Races, ThreadsOfOneRankShareAGroupWithoutLosingAWakeup) {
  Cluster::for_seeds(100, [](Cluster& cluster) {
    cluster.run(2, [&](Communicator& world) {
      std::vector<std::thread> threads;
      threads.reserve(3);
      for (int tag = 0; tag < 3; ++tag) {
        threads.push_back(cluster.scheduler().start_thread(world.rank(), [&, tag] {
          for (int round = 0; round < 5; ++round) {
            const int own = (10 * round) + tag;
            int theirs = -1;
            int callbacks = 0;
            Request request = world.recv_async(theirs, 1 - world.rank(), tag);
            request.on_complete([&] { ++callbacks; });
            world.send(own, 1 - world.rank(), tag);
            request.wait();
            EXPECT_EQ(theirs, own);
            EXPECT_EQ(callbacks, 1);
          }
        }));
      }
      make_random_call(world, 0);
      std::ranges::for_each(threads, [](std::thread& thread) { thread.join(); });
    });
  });
}

TEST(Races, ADataConnectionThatBreaksAfterSendIsAnErrorWhateverComesNext) {
  Cluster::for_seeds(60, [](Cluster& cluster) {
    cluster.stay_in_the_clear();
    const int next = cluster.dice().below(3);
    bool is_broken = false;
    TimePoint broken_at;
    cluster.run(2, [&](Communicator& world) {
      int number = 0;
      const auto pass = [&] {
        world.rank() == 0 ? world.send(number, 1) : void(world.recv(number, 0));
      };
      pass();
      cluster.sleep(1s);
      const std::optional<Error> error = error_of([&] {
        if (world.rank() == 0) {
          pass();
          is_broken = cluster.network()
                          .reset_connection_of(0, Network::Use::data, cluster.dice().one_in(2))
                          .has_value();
          broken_at = cluster.now();
        } else {
          pass();
        }
        if (next == 1) {
          cluster.sleep(1s + cluster.network().time_lost());
        }
        next == 2 ? world.close() : world.barrier();
      });
      // The message may just have got through, and then a rank that has left has missed nothing.
      if (is_broken && (error || next == 1)) {
        ASSERT_TRUE(error) << "rank " << world.rank();
        EXPECT_EQ(error->code(), ErrorCode::system) << error->what();
        EXPECT_LE(cluster.now() - broken_at, 1100ms + (2 * cluster.network().time_lost()));
      } else {
        EXPECT_FALSE(error) << error->what();
      }
    });
  });
}

std::vector<Communicator> many_groups_of(Communicator& world) {
  std::vector<Communicator> groups;
  while (groups.size() < 20) {
    groups.push_back(world.subgroup({0, 1}));
  }
  return groups;
}

TEST(Races, GroupsThatShareThreadsAllProgressUnaided) {
  Cluster::for_seeds(20, [](Cluster& cluster) {
    cluster.run(2, [&](Communicator& world) {
      std::vector<Communicator> groups = many_groups_of(world);
      for (int round = 0; round < 2; ++round) {
        std::vector<std::vector<int>> sums(groups.size(), std::vector<int>(20'000, 1));
        std::size_t completed = 0;
        cluster.sleep(world.rank() == round ? cluster.dice().up_to(2s) : 0s);
        for (std::size_t index = 0; index < groups.size(); ++index) {
          groups[index].all_reduce_async(sums[index]).on_complete([&] { ++completed; });
        }
        cluster.scheduler().block([&] { return completed == groups.size(); });
        for (const std::vector<int>& sum : sums) {
          EXPECT_EQ(sum, std::vector<int>(sum.size(), 2));
        }
      }
    });
  });
}

TEST(Races, GroupsThatShareThreadsAllTimeOutOnTime) {
  Cluster::for_seeds(10, [](Cluster& cluster) {
    cluster.run(2, [&](Communicator& world) {
      std::vector<Communicator> groups = many_groups_of(world);
      std::size_t timeouts = 0;
      for (Communicator& group : std::span(groups).first(world.rank() == 0 ? groups.size() : 0)) {
        group.barrier_async().on_complete([&](const Error* error) {
          timeouts += error != nullptr && error->code() == ErrorCode::timeout ? 1 : 0;
        });
      }
      cluster.sleep(Cluster::timeout - 100ms);
      EXPECT_EQ(timeouts, 0);
      cluster.sleep(2s);
      EXPECT_EQ(timeouts, world.rank() == 0 ? groups.size() : 0);
    });
  });
}

}  // namespace
}  // namespace hocket::test
