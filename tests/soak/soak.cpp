// Rounds of random operations, groups, delays and kills. A round's seed decides what it does.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/scratch_folder.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

constexpr int nobody = -1;

/// Every rank rolls the same dice, whether or not it takes part in what they decide.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  int below(int limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(int odds) { return below(odds) == 0; }
  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(below(static_cast<int>(last) + 1));
  }

  /// Two or more of the ranks, in any order.
  std::vector<int> some_of(int ranks) {
    std::vector<int> members(ranks);
    std::iota(members.begin(), members.end(), 0);
    std::ranges::shuffle(members, engine_);
    members.resize(2 + below(ranks - 1));
    return members;
  }

  Case call(int ranks, int me) {
    Case call{.verb = up_to(Verb::shift), .root = below(ranks)};
    do {
      call.dtype = up_to(DType::complex128);
      call.op = up_to(ReduceOp::bit_xor);
    } while (!can_reduce(call.dtype, call.op));
    const int bytes = below(1 << (one_in(8) ? 20 : below(17)));
    call.count = bytes / static_cast<int>(element_size(call.dtype));
    call.form = up_to(PartForm::uneven);
    const auto some_ranks = [&] { return (below(1 << ranks) >> me & 1) != 0; };
    const Spacing spacing = up_to(bytes < 1 << 16 ? Spacing::transposed : Spacing::unaligned);
    call.spacing = some_ranks() ? spacing : Spacing::contiguous;
    call.async = some_ranks();
    const bool on_this_rank = some_ranks();
    call.shared = one_in(4) || on_this_rank;
    return call;
  }

 private:
  std::mt19937 engine_;
};

/// One group of a round, on a rank that may not belong to it.
struct Team {
  std::vector<int> members;
  Communicator* group = nullptr;
  std::optional<Checker> checker{};

  [[nodiscard]] int place_of(int rank) const {
    const auto found = std::ranges::find(members, rank);
    return found == members.end() ? nobody : static_cast<int>(found - members.begin());
  }
};

/// Descriptors, and mappings of shared memory.
std::vector<std::string> held_resources() {
  std::vector<std::string> held;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    held.push_back(std::filesystem::read_symlink(entry));
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:") != std::string::npos || line.find("/dev/shm") != std::string::npos) {
      held.push_back(line);
    }
  }
  return held;
}

class Round {
 public:
  explicit Round(int seed)
      : dice_(seed),
        ranks_(2 + dice_.below(5)),
        victim_(dice_.one_in(2) ? dice_.below(ranks_) : nobody),
        ready_(ranks_) {}

  [[nodiscard]] Processes processes() const {
    Processes processes{.count = ranks_, .limit = 90s};
    if (victim_ != nobody) {
      processes.signals[victim_] = SIGKILL;
    }
    return processes;
  }

  void play() {
    Communicator world = init();
    me_ = world.rank();
    std::deque<Communicator> groups;
    std::deque<Team> teams = form_teams(world, groups);
    ready_.arrive_and_wait();

    const int fatal_step = dice_.below(steps);
    const std::chrono::microseconds fuse(dice_.below(1 << dice_.below(13)));
    for (int step = 0; step < steps; ++step) {
      if (me_ == victim_ && step == fatal_step) {
        light(fuse);
      }
      take_step(teams[dice_.below(static_cast<int>(teams.size()))]);
    }
    if (victim_ != nobody) {
      wait_until([&] { return me_ != victim_; });
      carry_on(world, teams);
    }
    for (Communicator& group : groups) {
      group.close();
    }
    world.close();
  }

 private:
  static constexpr int steps = 30;

  std::deque<Team> form_teams(Communicator& world, std::deque<Communicator>& groups) {
    std::deque<Team> teams{{std::vector<int>(ranks_), &world}};
    std::iota(teams[0].members.begin(), teams[0].members.end(), 0);
    teams[0].checker.emplace(world).share(48 << 20);
    for (int left = dice_.below(4); left > 0; --left) {
      Team& team = teams.emplace_back(Team{dice_.some_of(ranks_)});
      const int place = team.place_of(me_);
      if (dice_.one_in(2)) {
        Communicator part = world.split(place == nobody ? 1 : 0, place);
        team.group = place == nobody ? nullptr : &groups.emplace_back(std::move(part));
      } else if (place != nobody) {
        team.group = &groups.emplace_back(world.subgroup(team.members));
      }
      if (team.group != nullptr) {
        team.checker.emplace(*team.group);
      }
    }
    return teams;
  }

  void light(std::chrono::microseconds fuse) {
    std::thread([this, fuse] {
      std::this_thread::sleep_for(fuse);
      dead_->store(true);
      kill(getpid(), SIGKILL);
    }).detach();
  }

  /// A call gives right values, or blames the victim once it is dead.
  void take_step(Team& team) {
    const int size = static_cast<int>(team.members.size());
    const Case call = dice_.call(size, std::max(team.place_of(me_), 0));
    const int laggard = dice_.below(4 * ranks_);
    const std::chrono::microseconds lag(dice_.one_in(100) ? 700'000 : dice_.below(3'000));
    if (team.group == nullptr) {
      return;
    }
    std::this_thread::sleep_for(me_ == laggard ? lag : 0us);
    try {
      team.checker->check(call);
    } catch (const Error& error) {
      EXPECT_TRUE(dead_->load()) << error.what();
      EXPECT_EQ(error.code(), ErrorCode::peer_failed) << error.what();
      EXPECT_EQ(error.ranks(), std::vector{team.place_of(victim_)}) << error.what();
    }
  }

  void carry_on(Communicator& world, std::deque<Team>& teams) {
    for (Team& team : teams) {
      if (const int place = team.place_of(victim_); team.group != nullptr && place != nobody) {
        expect_error({ErrorCode::peer_failed, {{place}}}, [&] { team.group->barrier(); });
      }
    }
    world = world.shrink();
    ASSERT_EQ(world.size(), ranks_ - 1);
    EXPECT_EQ(world.rank(), me_ - (me_ > victim_ ? 1 : 0));
    Checker checker(world);
    for (int step = 0; step < 5; ++step) {
      checker.check(dice_.call(world.size(), world.rank()));
    }
  }

  Dice dice_;
  int ranks_;
  int victim_;
  int me_ = nobody;
  Latch ready_;
  Shared<bool> dead_;
};

using Soak = testing::TestWithParam<int>;

TEST_P(Soak, Round) {
  const std::vector<std::string> channels = test_channels();
  const ScratchFolder scratch;
  Round round(GetParam());
  Processes processes = round.processes();
  processes.environment = {{"HOCKET_CHANNEL", channels.at(GetParam() % channels.size())},
                           {"HOCKET_TIMEOUT", "60"},
                           {"TMPDIR", scratch.path()}};
  run_processes(processes, [&](int) {
    std::filesystem::current_path(scratch.path());
    const std::vector<std::string> before = held_resources();
    round.play();
    EXPECT_EQ(held_resources(), before);
  });
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

const int first_seed = test_number("HOCKET_TEST_SEED", 1);
INSTANTIATE_TEST_SUITE_P(, Soak,
                         testing::Range(first_seed,
                                        first_seed + test_number("HOCKET_TEST_ROUNDS", 24)),
                         [](const auto& test) { return "seed_" + std::to_string(test.param); });

}  // namespace
}  // namespace hocket::test
