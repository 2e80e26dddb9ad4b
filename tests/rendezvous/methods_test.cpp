#include <fmt/format.h>

#include <barrier>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "fixtures.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

/// These meetings listen on every interface, unless they are given one.
Environment unranked() { return {{"RANK", ""}, {"HOCKET_INTERFACE", "lo"}}; }

/// Leaves behind what a rank 0 does that is killed while it waits for the others.
void kill_a_waiting_leader(const Options& options, const std::string& trace) {
  run_processes({.environment = unranked(), .signals = {{0, SIGKILL}}}, [&](int) {
    const std::jthread killer([&] {
      wait_until(
          [&] { return std::filesystem::exists(trace) && !std::filesystem::is_empty(trace); });
      raise(SIGKILL);
    });
    join(options);
  });
}

TEST(FileMethod, AssignsRanksAgainAndAgainAndLeavesNothing) {
  const Scratch scratch;
  run_processes({.count = 4, .environment = unranked()}, [&](int) {
    for (int round = 0; round < 20; ++round) {
      EXPECT_EQ(join_and_check({.init_method = "file://" + scratch.file("meet")}).peers.size(), 4U);
    }
  });
  EXPECT_TRUE(scratch.is_empty());
}

TEST(FileMethod, IgnoresWhatAKilledJobLeft) {
  const Scratch scratch;
  const std::string method = "file://" + scratch.file("meet");
  kill_a_waiting_leader({.init_method = method, .world_size = 5}, scratch.file("meet"));
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(scratch.file("meet")).permissions(),
            perms::owner_read | perms::owner_write);
  run_processes({.count = 3, .environment = unranked()}, [&](int rank) {
    std::this_thread::sleep_for(rank == 0 ? 200ms : 0ms);
    EXPECT_EQ(join_and_check({.init_method = method, .rank = rank}).rank, rank);
  });
  EXPECT_TRUE(scratch.is_empty());
}

TEST(FileMethod, WritesNothingToAFileThatOthersMayHaveOpen) {
  const Scratch scratch;
  std::ofstream(scratch.file("meet")).close();
  std::filesystem::permissions(scratch.file("meet"), std::filesystem::perms::all);
  std::ifstream strangers(scratch.file("meet"));
  run_processes({.count = 2},
                [&](int) { join_and_check({.init_method = "file://" + scratch.file("meet")}); });
  EXPECT_EQ(strangers.get(), EOF);
}

TEST(FileMethod, NamedJobsShareAPath) {
  const Scratch scratch;
  const Shared<int> leaders[2];
  run_processes({.count = 6, .environment = unranked()}, [&](int process) {
    const detail::Roster roster =
        join_and_check({.init_method = fmt::format("file://{}?job={}&world_size=3",
                                                   scratch.file("meet"), process % 2)});
    int leader = 0;
    leaders[process % 2]->compare_exchange_strong(leader, roster.peers[0].pid);
    EXPECT_EQ(leaders[process % 2]->load(), roster.peers[0].pid);
  });
  EXPECT_NE(leaders[0]->load(), leaders[1]->load());
}

TEST(FileMethod, TwoUnnamedJobsOnOnePathFailByName) {
  const Scratch scratch;
  run_processes({.count = 2, .environment = unranked()}, [&](int) {
    expect_failure([&] { join({.init_method = "file://" + scratch.file("meet"), .rank = 0}); },
                   ErrorCode::rendezvous, {0},
                   {"two processes claim to be rank 0", "different jobs"});
  });
  EXPECT_TRUE(scratch.is_empty());
}

TEST(FileMethod, LeavesOtherFilesAlone) {
  const Scratch scratch;
  std::ofstream(scratch.file("weights")) << "precious";
  run_processes({.count = 2}, [&](int) {
    expect_failure([&] { join({.init_method = "file://" + scratch.file("weights")}); },
                   ErrorCode::invalid_argument, {}, {"holds other data", "weights"});
    expect_failure([&] { join({.init_method = "file://" + scratch.file("absent/meet")}); },
                   ErrorCode::invalid_argument, {}, {"folder", "absent/meet"});
  });
  std::string content;
  std::ifstream(scratch.file("weights")) >> content;
  EXPECT_EQ(content, "precious");
}

TEST(OwnStore, ServesAgainAndAgainWhoeverIsLate) {
  const Scratch scratch;
  for (const int late : {0, 3, 0}) {
    run_processes({.count = 6}, [&](int rank) {
      std::this_thread::sleep_for(rank == late ? 150ms : 0ms);
      for (int round = 0; round < 3; ++round) {
        EXPECT_EQ(join_and_check({.store = scratch.store()}).rank, rank);
      }
    });
  }
}

TEST(OwnStore, OutlivesALeaderKilledInTheMeeting) {
  const Scratch scratch;
  kill_a_waiting_leader({.rank = 0, .world_size = 3, .store = scratch.store()},
                        scratch.file("hocket_invitation"));
  run_processes({.count = 3}, [&](int rank) {
    std::this_thread::sleep_for(rank == 0 ? 200ms : 0ms);
    join_and_check({.store = scratch.store()});
  });
}

TEST(OwnStore, NamesTheMissingRank) {
  const Scratch scratch;
  run_processes({.count = 2}, [&](int) {
    expect_failure([&] { join({.timeout = 2s, .world_size = 3, .store = scratch.store()}); },
                   ErrorCode::timeout, {2}, {"rank 2"});
  });
}

TEST(OwnStore, ItsExceptionsBecomeErrors) {
  const Scratch scratch;
  Store store = scratch.store();
  store.set = [](const std::string&, const std::string&) { throw std::runtime_error("disk full"); };
  run_processes({}, [&](int) {
    expect_failure([&] { join({.world_size = 2, .store = store}); }, ErrorCode::rendezvous, {},
                   {"Options::store.set", "disk full"});
  });
}

TEST(OwnAllGather, IsCalledTwice) {
  run_processes({}, [](int) {
    constexpr int size = 3;
    std::barrier together(size);
    std::vector<const void*> inputs(size);
    std::vector<std::jthread> threads;
    threads.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        int calls = 0;
        const auto all_gather = [&](const void* mine, void* all, std::size_t bytes) {
          ++calls;
          inputs[rank] = mine;
          together.arrive_and_wait();
          for (int other = 0; other < size; ++other) {
            std::memcpy(static_cast<char*>(all) + other * bytes, inputs[other], bytes);
          }
          together.arrive_and_wait();
        };
        join_and_check({.rank = rank, .world_size = size, .all_gather = all_gather});
        EXPECT_EQ(calls, 2);
      });
    }
  });
}

}  // namespace
}  // namespace hocket::test
