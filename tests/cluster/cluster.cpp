#include "cluster/cluster.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "api/init.hpp"
#include "base/errors.hpp"
#include "base/thread.hpp"
#include "mesh/joining/meeting.hpp"

namespace hocket::detail {

// These stand in for base/thread.cpp and base/warn.cpp.

namespace {
thread_local bool is_helper = false;
}

bool on_helper_thread() { return is_helper; }

std::thread start_helper_thread(const char* /*name*/, std::function<void()> body) {
  test::Scheduler& scheduler = *test::Scheduler::active();
  return scheduler.start_thread(scheduler.process(), [run = std::move(body)] {
    is_helper = true;
    run();
  });
}

void warn(std::string_view message) noexcept { test::Cluster::warnings().emplace_back(message); }

}  // namespace hocket::detail

namespace hocket::test {

namespace {

int number_in(const char* variable, int fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : fallback;
}

int results_so_far() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
}

/// Threads that take turns do so several times faster on one core.
void stay_on_this_core() {
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  sched_setaffinity(0, sizeof core, &core);
}

}  // namespace

bool Cluster::for_seed(int seed, const std::function<void(Cluster&)>& scenario) {
  constexpr unsigned real_seconds_allowed = 120;
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(real_seconds_allowed);
    stay_on_this_core();
    SCOPED_TRACE("seed " + std::to_string(seed));
    const int failures_before = results_so_far();
    Cluster cluster(seed);
    scenario(cluster);
    std::fflush(nullptr);
    _exit(results_so_far() > failures_before ? 1 : 0);
  }
  int status = 0;
  const bool has_ended = child > 0 && waitpid(child, &status, 0) == child;
  EXPECT_FALSE(WIFSIGNALED(status)) << "seed " << seed << " ended by signal " << WTERMSIG(status);
  return has_ended && status == 0;
}

void Cluster::for_seeds(int count, const std::function<void(Cluster&)>& scenario) {
  constexpr int most_failures = 5;
#ifdef HOCKET_IS_SANITIZED
  count = (count + 2) / 3;  // Each takes several times as long.
#endif
  const int first = number_in("HOCKET_TEST_SEED", 1);
  const int last = first + number_in("HOCKET_TEST_ROUNDS", count) - 1;
  std::vector<int> failed;
  for (int seed = first; seed <= last && failed.size() < most_failures; ++seed) {
    if (!for_seed(seed, scenario)) {
      failed.push_back(seed);
    }
  }
  EXPECT_EQ(failed, std::vector<int>()) << "To repeat one: HOCKET_TEST_SEED=N HOCKET_TEST_ROUNDS=1";
}

Cluster::Cluster(int seed)
    : scheduler_(seed, Dice(~seed).pick<Duration>({100us, 2ms, 20ms})),
      network_(scheduler_, {.latency = dice().pick<Duration>({20us, 200us, 2ms}),
                            .capacity = dice().pick<std::size_t>({20'000, 300'000, 4'000'000}),
                            .loses_packets = dice().one_in(4)}) {}

std::vector<std::string>& Cluster::warnings() {
  static std::vector<std::string> all;
  return all;
}

detail::meeting::Participant Cluster::participant(int rank, int size) {
  const int process = scheduler_.process();
  const int host = network_.host_of(process);
  return {.rank = rank,
          .size = size,
          .secret = "simulated",
          .settings = settings_,
          .identity = {.host_name = "host-" + std::to_string(host),
                       .pid = 100 + process,
                       .host = std::uint64_t(host + 1)}};
}

Communicator Cluster::init(detail::meeting::Participant self, const std::string& invitation) {
  const std::string method =
      invitation.empty() ? "tcp://" + Network::ip_of(0).at(29500).to_string() : invitation;
  detail::Admission admission =
      detail::meet({.init_method = method, .rank = self.rank, .world_size = self.size}, self);
  admission.roster.crowding = {is_crowded_ ? 2 : 1,
                               is_crowded_ && admission.roster.peers.size() % 2 == 0};
  return detail::open_world(self, std::move(admission));
}

void Cluster::run_processes(int count, const std::function<void(int)>& body) {
  const int per_host = dice().pick({1, 2, count});
  for (int process = 0; process < count; ++process) {
    network_.place(process, process / per_host);
    scheduler_
        .start_thread(process,
                      [&, process] {
                        const std::optional<Error> escaped = error_of([&] { body(process); });
                        EXPECT_FALSE(escaped) << "process " << process << ": " << escaped->what();
                        kill(process);
                      })
        .detach();
  }
  scheduler_.block([&] { return std::ssize(gone_) == count; }, now() + 20 * timeout);
  for (int process = 0; process < count; ++process) {
    EXPECT_TRUE(gone_.contains(process)) << "process " << process << " hangs";
  }
}

void Cluster::run(int ranks, const std::function<void(Communicator&)>& body) {
  run_processes(ranks, [&](int rank) {
    Communicator world = init(participant(rank, ranks));
    body(world);
  });
}

void Cluster::after(Duration delay, std::function<void()> event) {
  if (delay > Duration::zero()) {
    scheduler_.at(now() + delay, std::move(event));
  } else {
    event();
    scheduler_.sleep({});
  }
}

void Cluster::kill(int rank, Duration delay) {
  after(delay, [this, rank] {
    gone_.insert(rank);
    scheduler_.suspend(rank);
    network_.close_all_of(rank);
  });
}

void Cluster::stop(int rank, Duration delay, std::optional<Duration> length) {
  after(delay, [=, this] {
    if (gone_.contains(rank)) {
      return;
    }
    scheduler_.suspend(rank);
    if (length) {
      scheduler_.at(now() + *length, [this, rank] { scheduler_.resume(rank); });
    } else {
      gone_.insert(rank);
    }
  });
}

std::optional<Error> error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

}  // namespace hocket::test
