// Start-up and growing, with one fault at a random moment.

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "cluster/cluster.hpp"

namespace hocket::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Duration some_moment(Dice& dice) { return dice.up_to(dice.pick<Duration>({1ms, 10ms, 100ms})); }

std::vector<int> processes_in(Communicator& world, int own) {
  std::vector<int> gathered(world.size());
  world.all_gather(own, gathered);
  return gathered;
}

struct Meeting {
  /// Each rank comes a little late, and `strike` runs on the victim as it does.
  void hold(const std::function<void(detail::meeting::Participant&)>& strike) {
    cluster.run_processes(ranks, [&](int rank) {
      cluster.sleep(some_moment(cluster.dice()));
      detail::meeting::Participant self = cluster.participant(rank, ranks);
      if (rank == victim) {
        strike(self);
      }
      const std::optional<Error> error = error_of([&] {
        Communicator world = cluster.init(self);
        EXPECT_EQ(processes_in(world, rank).at(ranks - 1), ranks - 1);
        world.close();
      });
      EXPECT_LE(cluster.now() - self.start, (2 * Cluster::timeout) + 3s) << "rank " << rank;
      if (error) {
        errors.emplace(rank, *error);
      }
    });
  }

  Cluster& cluster;
  int ranks = cluster.dice().pick({2, 3, 4, 7});
  int victim = cluster.dice().below(ranks);
  std::map<int, Error> errors{};
};

TEST(Meetings, OutlastAPause) {
  Cluster::for_seeds(60, [](Cluster& cluster) {
    Meeting meeting{cluster};
    meeting.hold([&](auto&) {
      cluster.stop(meeting.victim, 1ns + some_moment(cluster.dice()), cluster.dice().up_to(3s));
    });
    for (const auto& [rank, error] : meeting.errors) {
      ADD_FAILURE() << "rank " << rank << ": " << error.what();
    }
    EXPECT_THAT(Cluster::warnings(), testing::IsEmpty());
  });
}

TEST(Meetings, NameARankThatDiesOrStops) {
  Cluster::for_seeds(150, [](Cluster& cluster) {
    Meeting meeting{cluster};
    meeting.hold([&](auto&) {
      const Duration delay = some_moment(cluster.dice());
      cluster.dice().one_in(2) ? cluster.kill(meeting.victim, delay)
                               : cluster.stop(meeting.victim, delay);
    });
    for (const auto& [rank, error] : meeting.errors) {
      SCOPED_TRACE(error.what());
      EXPECT_THAT(error.code(), testing::AnyOf(ErrorCode::peer_failed, ErrorCode::timeout));
      EXPECT_THAT(error.ranks(), ElementsAre(meeting.victim));
    }
  });
}

TEST(Meetings, TellAllOfADisagreement) {
  Cluster::for_seeds(40, [](Cluster& cluster) {
    Meeting meeting{cluster};
    meeting.hold([](auto& self) { self.settings.encryption = detail::Encryption::never; });
    EXPECT_EQ(meeting.errors.size(), meeting.ranks);
    for (const auto& [rank, error] : meeting.errors) {
      EXPECT_THAT(error.what(), HasSubstr("disagree on HOCKET_ENCRYPT"));
    }
  });
}

TEST(Meetings, GoOnBesideAStranger) {
  Cluster::for_seeds(40, [](Cluster& cluster) {
    constexpr int ranks = 3;
    bool has_tried = false;
    cluster.run_processes(ranks + 1, [&](int process) {
      if (process == ranks) {
        detail::meeting::Participant stranger = cluster.participant(1, ranks);
        stranger.secret = "a guess";
        const std::optional<Error> error = error_of([&] { cluster.init(stranger); });
        has_tried = true;
        ASSERT_TRUE(error);
        EXPECT_THAT(error->what(), HasSubstr("HOCKET_SECRET"));
        return;
      }
      cluster.scheduler().block([&] { return process != 1 || has_tried; });
      Communicator world = cluster.init(cluster.participant(process, ranks));
      EXPECT_THAT(processes_in(world, process), ElementsAre(0, 1, 2));
      world.close();
    });
  });
}

/// Founders take in whoever waits, and shrink after any failure, until all who live are in.
class Growth {
 public:
  Growth(Cluster& cluster, bool has_death)
      : cluster_(cluster), victim_(has_death ? cluster.dice().below(count_) : -1) {}

  void tell() {
    cluster_.run_processes(count_, [this](int process) { live(process); });
    std::set<int> expected;
    for (int process = 0; process < count_; ++process) {
      expected.insert(process);
    }
    expected.erase(victim_);
    ASSERT_EQ(last_groups_.size(), 1U) << testing::PrintToString(last_groups_);
    EXPECT_THAT(*last_groups_.begin(), testing::UnorderedElementsAreArray(expected));
  }

 private:
  void live(int process) {
    detail::meeting::Participant self = cluster_.participant(process, founders_);
    self.interfaces = {{.ip = Network::ip_of(cluster_.network().host_of(process))}};
    std::optional<Communicator> world;
    if (process < founders_) {
      world = cluster_.init(self);
      invitation_ = world->invitation();
      ++founded_;
    }
    cluster_.scheduler().block([&] { return founded_ == founders_; });
    if (process == victim_) {
      cluster_.kill(process, some_moment(cluster_.dice()));
    }
    if (!world) {
      self.start = detail::Clock::now();
      if (const auto error = error_of([&] { world = cluster_.init(self, invitation_); })) {
        EXPECT_EQ(process, victim_) << error->what();  // The job does not wait for that one.
        return;
      }
    }
    carry_on(*world, process);
  }

  void carry_on(Communicator& world, int process) {
    for (bool has_failed = false; true;) {
      std::vector<int> members;
      const std::optional<Error> error = error_of([&] {
        if (has_failed) {
          world = world.shrink();
        } else if (world.newcomers() > 0) {
          world = world.grow();
        } else {
          members = processes_in(world, process);
        }
      });
      has_failed = error.has_value();
      ASSERT_TRUE(!error || (victim_ >= 0 && error->code() == ErrorCode::peer_failed))
          << error->what();
      if (std::ssize(members) == count_ - (victim_ >= 0 ? 1 : 0) &&
          std::ranges::count(members, victim_) == 0) {
        last_groups_.insert(members);
        world.close();
        return;
      }
      cluster_.sleep(cluster_.dice().up_to(10ms));
    }
  }

  Cluster& cluster_;
  int founders_ = cluster_.dice().pick({2, 3, 4});
  int count_ = founders_ + cluster_.dice().pick({1, 2, 3});
  int victim_;
  int founded_ = 0;
  std::string invitation_;
  std::set<std::vector<int>> last_groups_;
};

TEST(Growing, TakesInEveryNewcomer) {
  Cluster::for_seeds(40, [](Cluster& cluster) { Growth(cluster, false).tell(); });
}

TEST(Growing, EndsInOneGroupOfAllWhoLiveWhoeverDies) {
  Cluster::for_seeds(150, [](Cluster& cluster) { Growth(cluster, true).tell(); });
}

TEST(Growing, OneSilentRankDoesNotEndTheMajority) {
  Cluster::for_seeds(100, [](Cluster& cluster) {
    const int victim = cluster.dice().below(4);
    cluster.run(4, [&](Communicator& world) {
      const int own = world.rank();
      if (own == victim) {
        cluster.stop(victim, 1ns + some_moment(cluster.dice()));
      }
      while (world.size() == 4) {
        if (error_of([&] { world = world.grow(); })) {
          world = world.shrink();
        }
      }
      EXPECT_THAT(processes_in(world, own),
                  testing::AllOf(testing::SizeIs(3), testing::Not(testing::Contains(victim))));
      world.close();
    });
  });
}

}  // namespace
}  // namespace hocket::test
