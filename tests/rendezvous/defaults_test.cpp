// Who gets in with nothing set.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/prctl.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "fixtures.hpp"
#include "rendezvous/user_key.hpp"
#include "support/hosts.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

/// Of the calling thread's host, as the kernel writes them.
std::vector<std::string> listeners_beyond_loopback() {
  std::vector<std::string> addresses;
  for (const char* table : {"/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"}) {
    std::ifstream rows(table);
    for (std::string number, local, remote, state, rest;
         std::getline(rows >> number >> local >> remote >> state, rest);) {
      if (state == "0A" && !local.starts_with("0100007F:")) {
        addresses.push_back(local);
      }
    }
  }
  return addresses;
}

class Defaults : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!hosts) {
      skip_without("network namespaces");
    }
  }

  /// Process p is on host `placement[p]`, and each host has a home of its own.
  void run(const std::vector<int>& placement, const std::string& master,
           const std::function<void(int)>& body) {
    run_processes(
        {.count = static_cast<int>(placement.size()), .environment = {{"MASTER_ADDR", master}}},
        [&](int process) {
          hosts.enter(placement[process]);
          setenv("HOME", homes.at(placement[process]).file("").c_str(), 1);
          body(process);
        });
  }

  [[nodiscard]] Options as_rank(int rank) const {
    Options options{.rank = rank, .world_size = 2};
    if (GetParam() == "store") {
      options.store = scratch.store();
    } else {
      options.init_method = GetParam() == "file" ? "file://" + scratch.file("meet") : GetParam();
    }
    return options;
  }

  Hosts hosts{2};
  std::array<Scratch, 2> homes;
  Scratch scratch;
};

using OnOneHost = Defaults;
INSTANTIATE_TEST_SUITE_P(, OnOneHost, testing::Values("env://", "store", "file"));

TEST_P(OnOneHost, NothingListensBeyondLoopbackAndNoFileIsMade) {
  run({0, 0}, "localhost", [&](int rank) {
    for (int look = 0; rank == 1 && look < 30; ++look, std::this_thread::sleep_for(10ms)) {
      EXPECT_THAT(listeners_beyond_loopback(), testing::IsEmpty());
    }
    const detail::Roster roster = join_and_check(as_rank(rank));
    EXPECT_THAT(listeners_beyond_loopback(), testing::IsEmpty());
  });
  EXPECT_TRUE(homes[0].is_empty());
}

TEST_P(OnOneHost, AnotherUserTakesNoRankAndEndsNothing) {
  Latch has_tried(1);
  std::filesystem::permissions(scratch.file(""), std::filesystem::perms::all);
  std::filesystem::permissions(homes[1].file(""), std::filesystem::perms::all);
  run({0, 0, 0}, "localhost", [&](int process) {
    if (process < 2) {
      wait_until([&] { return process == 0 || has_tried.is_open(); });
      join_and_check(as_rank(process));
      return;
    }
    setenv("HOME", homes[1].file("").c_str(), 1);
    ASSERT_EQ(setresuid(12345, 12345, 12345), 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
    Options options = as_rank(1);
    options.timeout = 1s;
    EXPECT_THROW(join(options), Error);
    has_tried.count_down();
    std::_Exit(0);  // A stranger cannot run the leak check.
  });
}

using BetweenHosts = Defaults;
INSTANTIATE_TEST_SUITE_P(, BetweenHosts,
                         testing::Values("env://", "store", "tcp://239.77.0.1:7000"));

TEST_P(BetweenHosts, OneWithoutTheKeyIsToldWhatToSetAndTheJobGoesOn) {
  run({0, 1}, Hosts::address(0), [&](int rank) {
    if (rank == 1) {
      expect_failure([&] { join(as_rank(1)); }, ErrorCode::rendezvous, {},
                     {"\n    export HOCKET_SECRET=$(", "from rank 0's host"});
      std::filesystem::copy_file(homes[0].file(".config/hocket/key"),
                                 detail::meeting::user_key_path(),
                                 std::filesystem::copy_options::overwrite_existing);
    }
    join_and_check(as_rank(rank));
  });
}

TEST_P(BetweenHosts, TheKeyFileAndTheSecretAreInterchangeable) {
  for (const int with_secret : {0, 1}) {
    run({0, 1}, Hosts::address(0), [&](int rank) {
      setenv("HOME", homes[0].file("").c_str(), 1);
      if (rank == with_secret) {
        setenv("HOCKET_SECRET", detail::meeting::user_key().c_str(), 1);
        setenv("HOME", "/nonexistent", 1);
      }
      join_and_check(as_rank(rank));
    });
  }
}

using OpenStore = Defaults;
INSTANTIATE_TEST_SUITE_P(, OpenStore, testing::Values("store"));

TEST_P(OpenStore, AnotherHostWithoutTheKeyCannotEvenOpenAPort) {
  Latch has_tried(1);
  run({0, 0, 1}, "127.0.0.1", [&](int process) {
    if (process == 2) {
      Options options = as_rank(1);
      options.timeout = 1s;
      expect_failure([&] { join(options); }, ErrorCode::timeout, {0}, {"HOCKET_SECRET"});
      has_tried.count_down();
      return;
    }
    if (process == 1) {
      has_tried.wait();
      EXPECT_THAT(listeners_beyond_loopback(), testing::IsEmpty());
    }
    join_and_check(as_rank(process));
  });
}

TEST_P(OpenStore, AStrangerWhoPosesAsRankZeroOnlyDelaysTheJob) {
  for (const auto& [its_host, master] :
       {std::pair(0, Hosts::address(0)), {1, Hosts::address(0)}, {1, ""}}) {
    Latch has_left(1);
    run({0, 0, its_host}, master, [&](int process) {
      Options options = as_rank(process % 2);
      if (process == 2) {
        std::filesystem::permissions(scratch.file(""), std::filesystem::perms::all);
        ASSERT_EQ(setresuid(12345, 12345, 12345), 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        options.timeout = 4s;
        expect_failure([&] { join(options); }, ErrorCode::timeout, {1}, {"never started"});
        has_left.count_down();
        std::_Exit(0);
      }
      wait_until([&] { return process == 1 || has_left.is_open(); });
      join_and_check(options);
    });
  }
}

TEST_P(OpenStore, JunkInItIsRepaired) {
  run({0, 1}, Hosts::address(0), [&](int rank) {
    setenv("HOME", homes[0].file("").c_str(), 1);
    if (const Store store = scratch.store(); rank == 1) {
      ASSERT_TRUE(store.get("hocket/invitation", 30s));
      store.set("hocket/invitation", "hocket://\xff\xfe");
      store.set("hocket/afar", std::string(100'000, 'x'));
    }
    join_and_check(as_rank(rank));
  });
}

}  // namespace
}  // namespace hocket::test
