// Random programs, with one fault at a random moment. The clock is exact here, so the promises of
// docs/errors.md are held to without slack.

#include <gmock/gmock.h>

#include <map>

#include "cluster/cluster.hpp"
#include "cluster/workload.hpp"

namespace hocket::test {
namespace {

enum class Fault {
  none,
  pause,
  suspension,
  control_resets,
  death,
  stop,
  reset,
  mismatch,
  abort,
  early_exit,
  deadlock
};
enum class Reaction { crash, close, shrink };

class Story {
 public:
  Story(Cluster& cluster, Fault fault) : cluster_(cluster), fault_(fault) {}

  void tell() {
    SCOPED_TRACE(testing::Message() << "rank " << victim_ << " of " << ranks_ << " at call "
                                    << faulty_call_ << ", reaction " << int(reaction_));
    if (fault_ == Fault::control_resets || fault_ == Fault::reset || dice_.one_in(2)) {
      cluster_.stay_in_the_clear();
    }
    cluster_.run(ranks_, [&](Communicator& world) { live(world); });
    if (fault_ < Fault::death) {
      EXPECT_THAT(Cluster::warnings(), testing::IsEmpty());
    }
    check_survivors_agree();
  }

 private:
  void live(Communicator& world) {
    const int rank = world.rank();
    last_started_at_ = cluster_.now();
    TimePoint called_at;
    bool has_left = false;
    const std::optional<Error> error = error_of([&] {
      for (int call = 0; call < calls_ && !has_left; ++call) {
        cluster_.sleep(dice_.up_to(dice_.one_in(8) ? 30ms : 100us));
        called_at = cluster_.now();
        has_left = call == faulty_call_ && strike(world);
        if (!has_left) {
          make_random_call(world, program_ + call);
        }
      }
      if (!has_left) {
        called_at = cluster_.now();
        world.barrier();
      }
      world.close();
    });
    if (!error) {
      EXPECT_TRUE(fault_ < Fault::mismatch || has_left) << "rank " << rank << " noticed nothing";
      return;
    }
    check(*error, cluster_.now() - std::max({called_at, struck_at_, last_started_at_}));
    if (reaction_ == Reaction::crash) {
      cluster_.kill(rank);
    } else if (reaction_ == Reaction::shrink && fault_ != Fault::reset) {
      carry_on(world);
    }
  }

  /// Says whether the rank leaves.
  bool strike(Communicator& world) {
    const int rank = world.rank();
    if (fault_ == Fault::deadlock && (rank == victim_ || rank == partner_)) {
      struck_at_ = cluster_.now();
      int never = 0;
      world.recv(never, rank == victim_ ? partner_ : victim_, 1 << 30);
    }
    if (fault_ == Fault::mismatch) {
      struck_at_ = cluster_.now();
      std::vector<int> data(rank == victim_ ? 3 : 2);
      program_ % 2 == 0 ? world.all_reduce(data) : world.broadcast(data, partner_);
    } else if (rank == victim_) {
      strike_victim(world);
    }
    return fault_ == Fault::early_exit && rank == victim_;
  }

  void strike_victim(Communicator& world) {
    const Duration delay = dice_.up_to(dice_.pick<Duration>({0us, 200us, 3ms, 30ms}));
    struck_at_ = cluster_.now() + delay;
    if (fault_ == Fault::pause) {
      cluster_.stop(victim_, delay, dice_.up_to(Cluster::timeout - 2s));
    } else if (fault_ == Fault::suspension) {
      for (int rank = 0; rank < ranks_; ++rank) {
        cluster_.stop(rank, delay + 1ns + dice_.up_to(1ms), 3 * Cluster::timeout);
      }
    } else if (fault_ == Fault::control_resets) {
      for (int resets = 1 + dice_.below(6); resets > 0; --resets) {
        cluster_.scheduler().at(struck_at_ + dice_.up_to(delay), [this] {
          cluster_.network().reset_connection_of(dice_.below(ranks_), Network::Use::control,
                                                 dice_.one_in(2));
        });
      }
    } else if (fault_ == Fault::death) {
      cluster_.kill(victim_, delay);
    } else if (fault_ == Fault::stop) {
      cluster_.stop(victim_, delay);
    } else if (fault_ == Fault::reset) {
      cluster_.scheduler().at(struck_at_, [this] {
        partner_ = cluster_.network().reset_connection_of(victim_, Network::Use::data).value_or(-1);
      });
    } else if (fault_ == Fault::abort) {
      world.abort();
    }
  }

  void check(const Error& error, Duration took) const {
    SCOPED_TRACE(error.what());
    // Nobody can know that a receive from any source was meant for the rank that left.
    if (fault_ == Fault::early_exit && error.code() == ErrorCode::timeout) {
      EXPECT_THAT(error.what(), testing::HasSubstr("from any_source"));
      return;
    }
    const std::map<Fault, std::pair<ErrorCode, Duration>> promises{
        {Fault::death, {ErrorCode::peer_failed, 1s}},
        {Fault::stop, {ErrorCode::timeout, Cluster::timeout + 2s}},
        {Fault::reset, {ErrorCode::system, 1s}},
        {Fault::mismatch, {ErrorCode::mismatch, 3s}},
        {Fault::abort, {ErrorCode::aborted, 1s}},
        {Fault::early_exit, {ErrorCode::peer_failed, 1s}},
        {Fault::deadlock, {ErrorCode::timeout, Cluster::timeout + 2s}}};
    ASSERT_TRUE(promises.contains(fault_));
    const auto [code, promised] = promises.at(fault_);
    EXPECT_EQ(error.code(), code);
    // A call may go on for a while before it needs the victim, and lost packets come on top.
    EXPECT_LE(took, promised + cluster_.network().time_lost() + 500ms);
    if (fault_ == Fault::mismatch) {
      EXPECT_THAT(error.ranks(), testing::Contains(victim_));
    } else if (fault_ == Fault::reset || fault_ == Fault::deadlock) {
      EXPECT_THAT(error.ranks(), testing::UnorderedElementsAre(victim_, partner_));
    } else {
      EXPECT_THAT(error.ranks(), testing::ElementsAre(victim_));
    }
  }

  void carry_on(Communicator& world) {
    const int rank = world.rank();
    if (fault_ == Fault::death && rank == partner_ && has_second_death_) {
      cluster_.kill(rank, dice_.up_to(dice_.pick<Duration>({200us, 3ms, 300ms})));
    } else if (rank == victim_ && (fault_ == Fault::death || fault_ == Fault::stop)) {
      return;
    }
    for (int round = 0; round < 3; ++round) {
      shrank_[round].insert(rank);
      std::vector<int> members;
      const std::optional<Error> error = error_of([&] {
        world = world.shrink();
        members.resize(world.size());
        world.all_gather(rank, members);
      });
      if (!error) {
        groups_[round].insert(members);
        return;
      }
      // Of two, only rank 0 may go on beside a silent one. Nor does a closed group shrink.
      if ((fault_ == Fault::stop && std::ssize(shrank_[0]) < ranks_ - 1 + (ranks_ == 2)) ||
          error->code() == ErrorCode::invalid_argument) {
        shrank_[round].erase(rank);
        return;
      }
      ASSERT_TRUE(has_second_death_ && error->code() == ErrorCode::peer_failed) << error->what();
    }
    ADD_FAILURE() << "rank " << rank << " cannot shrink";
  }

  void check_survivors_agree() {
    for (const auto& [round, groups] : groups_) {
      ASSERT_EQ(groups.size(), 1) << testing::PrintToString(groups);
      std::set<int> alive = shrank_[round];
      if (has_second_death_) {
        alive.erase(partner_);
      }
      EXPECT_THAT(*groups.begin(), testing::IsSupersetOf(alive));
    }
  }

  Cluster& cluster_;
  Fault fault_;
  Dice& dice_ = cluster_.dice();
  int ranks_ = dice_.pick({2, 3, 3, 4, 4, 5, 7});
  int victim_ = dice_.below(ranks_);
  int partner_ = (victim_ + 1 + dice_.below(ranks_ - 1)) % ranks_;
  int calls_ = 1 + dice_.below(5);
  int faulty_call_ = dice_.below(calls_);
  std::uint64_t program_ = dice_.below(1 << 30);
  Reaction reaction_ = dice_.pick({Reaction::crash, Reaction::close, Reaction::shrink});
  bool has_second_death_ = fault_ == Fault::death && dice_.one_in(2);

  TimePoint last_started_at_;
  TimePoint struck_at_;
  std::map<int, std::set<int>> shrank_;  ///< By round.
  std::map<int, std::set<std::vector<int>>> groups_;
};

void tell_stories_of(Fault fault) {
  Cluster::for_seeds(100, [&](Cluster& cluster) { Story(cluster, fault).tell(); });
}

TEST(RandomFaults, None) { tell_stories_of(Fault::none); }
TEST(RandomFaults, Pause) { tell_stories_of(Fault::pause); }
TEST(RandomFaults, Suspension) { tell_stories_of(Fault::suspension); }
TEST(RandomFaults, ControlResets) { tell_stories_of(Fault::control_resets); }
TEST(RandomFaults, Death) { tell_stories_of(Fault::death); }
TEST(RandomFaults, Stop) { tell_stories_of(Fault::stop); }
TEST(RandomFaults, Reset) { tell_stories_of(Fault::reset); }
TEST(RandomFaults, Mismatch) { tell_stories_of(Fault::mismatch); }
TEST(RandomFaults, Abort) { tell_stories_of(Fault::abort); }
TEST(RandomFaults, EarlyExit) { tell_stories_of(Fault::early_exit); }
TEST(RandomFaults, Deadlock) { tell_stories_of(Fault::deadlock); }

}  // namespace
}  // namespace hocket::test
