// Seeded rounds of kills, cuts and joins, on one host and on three. A round fails on a hang, on a
// wait that only the timeout ends, or if the job ever splits in two.

#include <gmock/gmock.h>

#include <array>
#include <csignal>
#include <random>
#include <thread>

#include "api/group.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using std::chrono::microseconds;
using std::this_thread::sleep_for;

constexpr int host_count = 3;

struct Fate {
  int host = 0;
  microseconds comes_after{};  ///< Of a newcomer.
  std::optional<microseconds> dies_after;
  std::optional<microseconds> dies_into_regrouping;  ///< If that is sooner.
};

struct Cut {
  int host;
  microseconds after;
  microseconds length;
};

class Churn {
 public:
  explicit Churn(int seed) : random_(seed), has_hosts_(seed % 2 == 0) {
    fates_.resize(founders_ + 1 + below(3));
    for (Fate& fate : fates_) {
      fate = {below(host_count), up_to(600ms)};
      if (below(4) == 0) {
        fate.dies_after = up_to(900ms);
        fate.dies_into_regrouping = below(3) > 0 ? std::optional(up_to(15ms)) : std::nullopt;
      }
    }
    fates_[below(founders_)].dies_after.reset();
    for (int count = has_hosts_ ? below(3) : 0; count > 0; --count) {
      cuts_.push_back({below(host_count), up_to(600ms), up_to(below(2) == 0 ? 1500ms : 6000ms)});
    }
  }

  void play() {
    if (has_hosts_ && !hosts_.emplace(host_count)) {
      return skip_without("network namespaces");
    }
    Processes processes{.count = count() + 1,
                        .environment = {{"WORLD_SIZE", std::to_string(founders_)},
                                        {"HOCKET_CHANNEL", below(4) == 0 ? "tcp" : "auto"},
                                        {"HOCKET_TIMEOUT", "60"},
                                        {"HOCKET_HOST_TIMEOUT", "2"}},
                        .limit = 200s};
    if (has_hosts_) {
      processes.environment.insert(
          {{"MASTER_ADDR", Hosts::address(fates_[0].host)}, {"HOCKET_INTERFACE", "eth0"}});
    }
    int survivors = 0;
    for (int process = 0; process < count(); ++process) {
      processes.signals[process] = fates_[process].dies_after ? SIGKILL : 0;
      survivors += fates_[process].dies_after ? 0 : 1;
    }
    run_processes(processes, [&](int process) { process < count() ? live(process) : conduct(); });
    if (cuts_.empty()) {
      EXPECT_EQ(finishers_->load(), survivors) << "with deaths alone, nobody else is lost";
    }
    testing::Test::RecordProperty("finishers", finishers_->load());
  }

 private:
  int below(int bound) { return static_cast<int>(random_() % bound); }
  microseconds up_to(microseconds most) { return microseconds(random_() % most.count()); }
  [[nodiscard]] int count() const { return static_cast<int>(fates_.size()); }

  void conduct() {
    founded_.wait();
    for (const Cut& cut : cuts_) {
      sleep_for(cut.after);
      hosts_->unplug(cut.host);
      sleep_for(cut.length);
      hosts_->plug_in(cut.host);
    }
    are_cuts_over_->store(true);
  }

  void die_after(std::optional<microseconds> delay, int process) {
    if (delay && fates_[process].dies_after) {
      std::thread([=, this] {
        sleep_for(*delay);
        gone_->fetch_or(1U << process);
        raise(SIGKILL);
      }).detach();
    }
  }

  void live(int process) {
    const Fate& fate = fates_[process];
    if (hosts_) {
      hosts_->enter(fate.host);
    }
    std::optional<Communicator> world;
    if (process < founders_) {
      world = init();
      if (process == 0) {
        invitation_.post(world->invitation());
      }
      founded_.count_down();
    }
    founded_.wait();
    die_after(fate.dies_after, process);
    try {
      if (!world) {
        sleep_for(fate.comes_after);
        world = init({.init_method = invitation_.read()});
      }
      work(*world, process);
      finishers_->fetch_add(1);
    } catch (const Error& error) {
      check_reason_for_leaving(error);
      world.reset();
    }
    while (fate.dies_after) {
      pause();
    }
    gone_->fetch_or(1U << process);
    // To one that was cut off, a job that has ended looks like one that has died.
    wait_until([&] { return gone_->load() + 1 == 1U << count(); });
  }

  void check_reason_for_leaving(const Error& error) const {
    EXPECT_FALSE(cuts_.empty()) << error.what();
    EXPECT_THAT(error.what(), testing::ContainsRegex("majority|too late|HOCKET_HOST_TIMEOUT|"
                                                     "cannot join the job"));
  }

  /// Until a group holds all who are left, with no fault to come.
  void work(Communicator& world, int process) {
    while (true) {
      try {
        if (world.newcomers() > 0) {
          die_after(fates_[process].dies_into_regrouping, process);
          world = world.grow();
        } else if (take_step(world, process)) {
          return;
        }
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("reached its timeout")));
        EXPECT_TRUE(error.code() == ErrorCode::peer_failed || !cuts_.empty()) << error.what();
        die_after(fates_[process].dies_into_regrouping, process);
        const auto start = std::chrono::steady_clock::now();
        world = world.shrink();
        EXPECT_LT(std::chrono::steady_clock::now() - start, 45s);
      }
    }
  }

  bool take_step(Communicator& world, int process) {
    std::vector<unsigned> members(5000, 1U << process);
    world.all_reduce(members, ReduceOp::bit_or);
    EXPECT_EQ(std::popcount(members.back()), world.size());

    const detail::Charter& charter = detail::CommunicatorAccess::group_of(world).charter();
    record(groups_by_epoch_.at(charter.lineage.epoch), charter.id);

    bool is_calm = are_cuts_over_->load() && (members.front() | gone_->load()) + 1 == 1U << count();
    for (int each = 0; each < count(); ++each) {
      is_calm = is_calm && (!fates_[each].dies_after || (members.front() >> each & 1U) == 0);
    }
    int votes = is_calm ? 1 : 0;
    world.all_reduce(votes);
    sleep_for(10ms);
    if (votes == world.size()) {
      record(last_group_, charter.id);
    }
    return votes == world.size();
  }

  static void record(Shared<std::uint64_t>& place, std::uint64_t group) {
    std::uint64_t earlier = 0;
    place->compare_exchange_strong(earlier, group);
    EXPECT_TRUE(earlier == 0 || earlier == group) << "the job has split";
  }

  std::mt19937_64 random_;
  bool has_hosts_;
  int founders_ = 2 + below(4);
  std::vector<Fate> fates_;
  std::vector<Cut> cuts_;
  std::optional<Hosts> hosts_;

  Latch founded_{founders_};
  SharedText invitation_;
  Shared<bool> are_cuts_over_;
  Shared<unsigned> gone_;  ///< A bit for each process that is dying, has given up or has finished.
  Shared<int> finishers_;
  Shared<std::uint64_t> last_group_;
  std::array<Shared<std::uint64_t>, 64> groups_by_epoch_;
};

using Healing = testing::TestWithParam<int>;

TEST_P(Healing, Round) { Churn(GetParam()).play(); }

const int first_seed = test_number("HOCKET_TEST_SEED", 1);
INSTANTIATE_TEST_SUITE_P(, Healing,
                         testing::Range(first_seed,
                                        first_seed + test_number("HOCKET_TEST_ROUNDS", 24)),
                         [](const auto& test) { return "seed_" + std::to_string(test.param); });

}  // namespace
}  // namespace hocket::test
