// Elastic jobs, with deaths and silences placed at their messages.

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "cluster/cluster.hpp"
#include "support/shared.hpp"

struct hocket::detail::ElasticAccess {
  static Elastic make(Communicator world, std::vector<Buffer> state) {
    return {std::move(world), std::move(state)};
  }
};

namespace hocket::test {
namespace {

constexpr int founders = 3;
constexpr int processes = founders + 1;
constexpr int last_step = 3;

struct Strike {
  int process;
  int message;  ///< It comes in place of the one with this number, counted once the job has met.
  bool is_death;
};

/// Three ranks take a step, take a newcomer in, and take two more.
class Tale {
 public:
  Tale(Cluster& cluster, std::vector<Strike> strikes)
      : cluster_(cluster), strikes_(std::move(strikes)) {}

  /// Says whether all the strikes came.
  bool tell() {
    cluster_.stay_in_the_clear();
    cluster_.network().before_send = [this] { count_message(); };
    cluster_.run_processes(processes, [this](int process) { live(process); });
    // Two losses with a silence among them may leave no majority.
    const auto silences = std::ranges::count(strikes_, false, &Strike::is_death);
    if (strikes_.size() < 2 || silences == 0) {
      for (int founder = 0; founder < founders; ++founder) {
        EXPECT_TRUE(struck_.contains(founder) || finished_.contains(founder))
            << founder << ": " << errors_[founder];
      }
    }
    return struck_.size() == strikes_.size();
  }

 private:
  void count_message() {
    const int process = cluster_.scheduler().process();
    const int number = founded_ == founders ? sent_[process]++ : -1;
    for (const Strike& strike : strikes_) {
      if (strike.process == process && strike.message == number) {
        struck_.insert(process);
        strike.is_death ? cluster_.kill(process) : cluster_.stop(process);
      }
    }
  }

  void live(int process) {
    detail::meeting::Participant self = cluster_.participant(process, founders);
    self.settings.channel = detail::ChannelKind::tcp;  // So that every message can be seen.
    self.interfaces = {{.ip = Network::ip_of(cluster_.network().host_of(process))}};
    std::optional<Communicator> world;
    if (process < founders) {
      world = cluster_.init(self);
      invitation_ = world->invitation();
      ++founded_;
    }
    cluster_.scheduler().block([&] { return founded_ == founders; });
    if (const auto error = error_of(
            [&] { work(world ? std::move(*world) : cluster_.init(self, invitation_), process); })) {
      errors_[process] = error->what();
    }
  }

  void work(Communicator first, int process) {
    int step = 0;
    std::vector<int> weights(50, process < founders ? 0 : -1000);
    std::vector<int> history;
    Elastic job = detail::ElasticAccess::make(std::move(first), {step, weights, resized(history)});
    job.keep_every(keep_every_);
    while (step < last_step) {
      job.step([&](Communicator& world) {
        cluster_.sleep(step == 0 ? 500ms : 0ms);  // For the newcomer.
        for (const std::size_t half : {0, 25}) {  // A step that broke off leaves them torn.
          std::vector<int> gradient(25, step + 1);
          world.all_reduce(gradient, ReduceOp::max);
          for (std::size_t index = 0; index < gradient.size(); ++index) {
            weights[half + index] += gradient[index];
          }
        }
        history.push_back(step++);
        world.broadcast(step, 0);
      });
    }
    job.close();
    EXPECT_THAT(weights, testing::Each(1 + 2 + 3));
    EXPECT_THAT(history, testing::ElementsAre(0, 1, 2));
    finished_.insert(process);
  }

  Cluster& cluster_;
  std::vector<Strike> strikes_;
  int keep_every_ = cluster_.dice().pick({1, 2});
  int founded_ = 0;
  std::string invitation_;
  std::map<int, int> sent_;
  std::set<int> struck_;
  std::set<int> finished_;
  std::map<int, std::string> errors_;
};

/// One seed is one run up to the strike, so none of its messages is missed.
void strike_at_every_message(bool is_death) {
  const Shared<bool> has_struck;
  const int seed = is_death ? 3 : 4;
  for (int process = 0; process < processes; ++process) {
    int message = 0;
    do {
      SCOPED_TRACE(testing::Message() << "process " << process << " at message " << message);
      ASSERT_TRUE(Cluster::for_seed(seed, [&](Cluster& cluster) {
        has_struck->store(Tale(cluster, {{process, message, is_death}}).tell());
      }));
      ++message;
    } while (has_struck->load());
    EXPECT_GT(message, 20);
    testing::Test::RecordProperty("messages_of_" + std::to_string(process), message);
  }
}

TEST(ElasticJobs, OutliveADeathAtEveryMessage) { strike_at_every_message(true); }
TEST(ElasticJobs, OutliveASilenceAtEveryMessage) { strike_at_every_message(false); }

TEST(ElasticJobs, EndRightOrFailAfterTwoLosses) {
  Cluster::for_seeds(200, [](Cluster& cluster) {
    Dice& dice = cluster.dice();
    const int first = dice.below(processes);
    const int second = (first + 1 + dice.below(processes - 1)) % processes;
    Tale(cluster,
         {{first, dice.below(100), dice.one_in(2)}, {second, dice.below(130), dice.one_in(2)}})
        .tell();
  });
}

}  // namespace
}  // namespace hocket::test
