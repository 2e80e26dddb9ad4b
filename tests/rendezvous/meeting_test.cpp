#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <csignal>
#include <set>
#include <thread>

#include "fixtures.hpp"
#include "rendezvous/addresses.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

auto open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST(Meeting, AWorldOfOneOpensNothing) {
  run_processes({}, [](int) {
    const auto before = open_descriptors();
    const detail::Roster roster = join();
    EXPECT_EQ(roster.peers.size(), 1U);
    EXPECT_EQ(open_descriptors(), before);
  });
}

TEST(Meeting, OneHostListensOnLoopbackOnly) {
  run_processes({.count = 3}, [](int rank) {
    const detail::Roster roster = join_and_check();
    EXPECT_EQ(roster.rank, rank);
    EXPECT_TRUE(detail::SocketAddress::local_end_of(roster.listeners.tcp.front())
                    .to_string()
                    .starts_with("127.0.0.1:"));
    for (const detail::Peer& peer : roster.peers) {
      EXPECT_EQ(peer.host, detail::meeting::own_host());
      EXPECT_EQ(peer.host_name, detail::meeting::own_host_name());
    }
  });
}

TEST(Meeting, RanksStartInAnyOrder) {
  for (const int late : {0, 2}) {
    run_processes({.count = 3}, [&](int rank) {
      std::this_thread::sleep_for(rank == late ? 200ms : 0ms);
      join_and_check();
    });
  }
}

TEST(Meeting, RepeatsOnOnePortWithANewKeyAndNoLeak) {
  run_processes({.count = 4, .environment = {{"HOCKET_SECRET", "fixed"}}}, [](int) {
    const auto before = open_descriptors();
    std::set<detail::Key> keys;
    for (int round = 0; round < 20; ++round) {
      keys.insert(join_and_check().keys.job());
    }
    EXPECT_EQ(keys.size(), 20U);
    EXPECT_EQ(open_descriptors(), before);
  });
}

TEST(Meeting, RanksMayBeThreads) {
  run_processes({}, [](int) {
    const std::string method = fmt::format("tcp://localhost:{}", master_port());
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int rank = 0; rank < 4; ++rank) {
      threads.emplace_back([&method, rank] {
        EXPECT_EQ(join_and_check({.init_method = method, .rank = rank, .world_size = 4}).rank,
                  rank);
      });
    }
  });
}

TEST(Meeting, HandledSignalsHaveNoEffect) {
  run_processes({.count = 3}, [](int rank) {
    std::this_thread::sleep_for(rank == 2 ? 100ms : 0ms);
    struct sigaction action{};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{0, 200}, {0, 200}};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (int round = 0; round < 5; ++round) {
      join_and_check();
    }
    const itimerval never{};
    setitimer(ITIMER_REAL, &never, nullptr);
  });
}

TEST(Meeting, IsCrowdedOnlyWhereRanksOutnumberTheirCores) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) {
      cores.push_back(core);
    }
  }
  run_processes({.count = 3}, [&](int rank) {
    cpu_set_t own{};
    CPU_SET(rank == 2 ? cores.back() : cores.front(), &own);
    sched_setaffinity(0, sizeof own, &own);
    const detail::Crowding crowding = join().crowding;
    EXPECT_EQ(crowding.ranks_per_core, cores.size() == 1 ? 3 : 2 - (rank / 2));
    EXPECT_EQ(crowding.is_everywhere, cores.size() == 1);
  });
}

TEST(Meeting, TheLeaderRaisesASoftDescriptorLimit) {
  run_processes({.count = 24}, [](int) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = open_descriptors() + 8;
    setrlimit(RLIMIT_NOFILE, &limit);
    EXPECT_EQ(join().peers.size(), 24U);
  });
}

TEST(Meeting, RanksThatNeverStartAreNamedOnAll) {
  // Rank 1 has the shortest timeout, and must still be told who is missing.
  run_processes({.count = 5}, [](int rank) {
    if (rank != 2 && rank != 4) {
      expect_failure([&] { join({.timeout = rank == 1 ? 2s : 60s}); }, ErrorCode::timeout, {2, 4},
                     {"after 2 s", "ranks 2, 4", "never started", "3 of 5"});
    }
  });
}

TEST(Meeting, ARankZeroThatNeverStartsIsNamed) {
  run_processes({}, [](int) {
    expect_failure([] { join({.timeout = 200ms, .rank = 1, .world_size = 2}); }, ErrorCode::timeout,
                   {0}, {"rank 0", "never started", "Connection refused"});
  });
}

}  // namespace
}  // namespace hocket::test
