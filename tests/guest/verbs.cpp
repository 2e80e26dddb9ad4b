// The kernel's verbs stack, on the guest's Soft-RoCE device.

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "api/inspect.hpp"
#include "cli/shell.hpp"
#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

/// Soft-RoCE does not cross network namespaces, so hosts differ only in their boot ids.
void become_host(int host) {
  const std::string file = "/run/boot_id_" + std::to_string(getpid());
  std::ofstream(file) << host;
  ASSERT_EQ(unshare(CLONE_NEWNS), 0);
  ASSERT_EQ(mount(file.c_str(), "/proc/sys/kernel/random/boot_id", nullptr, MS_BIND, nullptr), 0);
}

void lose_right_to_pin() {
  const rlimit usual{8 << 20, 8 << 20};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &usual), 0);
  ASSERT_EQ(setuid(1000), 0);
}

struct AutoOutcome {
  std::string transport;  ///< Between the hosts.
  std::string warning;    ///< Of rank 0.
};

/// Ranks 0 and 1 share a host, and rank 2 has another.
void expect_of_auto(
    Environment environment, const AutoOutcome& expected,
    const std::function<void(int)>& prepare = [](int) {}) {
  environment.insert({{"MASTER_ADDR", "10.9.0.1"}, {"HOCKET_SECRET", test_secret}});
  run_processes({.count = 3, .environment = environment}, [&](int rank) {
    become_host(rank / 2);
    prepare(rank);
    CapturedStderr warnings;
    Communicator world = init();
    Checker(world, {0, 0, 1}).check_each_verb({.count = 100'000});
    if (rank == 0) {
      EXPECT_EQ(detail::inspect(world)[1].transport, "shm");
      EXPECT_EQ(detail::inspect(world)[2].transport, expected.transport);
      EXPECT_THAT(warnings.so_far(), HasSubstr(expected.warning));
      EXPECT_EQ(warnings.so_far().empty(), expected.warning.empty());
    }
    warnings.finish();
  });
}

TEST(Verbs, AutoUsesItBetweenHostsOnlyOnATrustedNetwork) {
  expect_of_auto({}, {"tcp", "set HOCKET_ENCRYPT=0 to use them"});
  expect_of_auto({{"HOCKET_ENCRYPT", "0"}}, {"rdma", ""});
}

TEST(Verbs, AutoFallsBackIfOneRankCannotUseIt) {
  expect_of_auto({{"HOCKET_ENCRYPT", "0"}}, {"tcp", "on rank 2 `ulimit -l` is 8192 KiB"},
                 [](int rank) { rank == 2 ? lose_right_to_pin() : void(); });
}

TEST(Verbs, TooLowALimitOnLockedMemoryIsNamed) {
  run_processes({}, [](int) {
    lose_right_to_pin();
    expect_error({ErrorCode::unsupported, {}, {"`ulimit -l` is 8192 KiB"}},
                 [] { std::ignore = init({.channel = "rdma"}); });
  });
}

std::int64_t pinned_mebibytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmPin:";) {
  }
  std::int64_t kibibytes = 0;
  EXPECT_TRUE(status >> kibibytes);
  return kibibytes >> 10;
}

TEST(Verbs, PinnedMemoryGrowsNeitherWithPeersNorWithCalls) {
  run_processes({.count = 6, .environment = {{"HOCKET_CHANNEL", "rdma"}}}, [](int rank) {
    Communicator world = init();
    Communicator pair = world.subgroup({rank & ~1, rank | 1});
    pair.barrier();
    const std::int64_t with_one_peer = pinned_mebibytes();
    EXPECT_GT(with_one_peer, 0);
    EXPECT_LE(with_one_peer, 48);
    Checker(world).check({.verb = Verb::all_to_all, .count = 300'000});
    EXPECT_LE(pinned_mebibytes(), with_one_peer + 1);
  });
}

TEST(Verbs, DoctorNamesTheDevice) {
  EXPECT_THAT(output_of("HOCKET_ENCRYPT=0 hocket doctor"),
              HasSubstr("\"rdma\" uses verbs;ofi_rxm on roce at 10.9.0.1, as it is the only one\n"
                        "  \"auto\" tries that between hosts"));
}

TEST(Verbs, TrainingLearnsTheWeightsOfSharedMemoryAndOutlivesAKill) {
  const std::string train = " --quick --epochs 1";
  EXPECT_EQ(output_of("HOCKET_CHANNEL=rdma hocket run -n 2 hocket_train" + train),
            output_of("HOCKET_CHANNEL=shm hocket run -n 2 hocket_train" + train));
  EXPECT_THAT(
      shell("HOCKET_CHANNEL=rdma hocket run -n 3 --keep-going hocket_survive --kill 1" + train).out,
      HasSubstr("the same on all 2 ranks"));
}

}  // namespace
}  // namespace hocket::test
