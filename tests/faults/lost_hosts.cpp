// Hosts that fall silent, and processes that only seem to.

#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <filesystem>

#include "api/group.hpp"
#include "faults/joining.hpp"

namespace hocket::test {
namespace {

class LostHost : public testing::Test {
 protected:
  void SetUp() override {
    if (!hosts_) {
      skip_without("network namespaces");
    }
  }

  void run(const std::vector<int>& placement, const std::string& host_timeout,
           const RankBody& body) {
    run_processes({.count = static_cast<int>(placement.size()),
                   .environment = {{"MASTER_ADDR", Hosts::address(placement.front())},
                                   {"HOCKET_HOST_TIMEOUT", host_timeout}}},
                  [&](int rank) {
                    hosts_.enter(placement[rank]);
                    Communicator world = init();
                    names_in(world, rank);
                    body(world);
                  });
  }

  Hosts hosts_{3};
};

TEST_F(LostHost, IsNamedWithAllItsRanksAndTheOthersShrink) {
  Stopwatch stopwatch;
  Latch ready(5);
  Latch settled(5);
  run({2, 2, 0, 0, 1}, "3 s", [&](Communicator& world) {
    const int me = world.rank();
    ready.arrive_and_wait();
    if (me == 0) {
      hosts_.unplug(2);
      stopwatch.restart();
    }
    const auto error = expect_error({ErrorCode::timeout, {}, {"HOCKET_HOST_TIMEOUT", "for 3 s"}},
                                    [&] { reduce_for_ever(world, 100'000); });
    EXPECT_TRUE(stopwatch.is_within(5s));
    if (me < 2) {
      expect_error({ErrorCode::timeout, {}, {"majority"}}, [&] { world = world.shrink(); });
    } else {
      EXPECT_THAT(error->ranks(), testing::ElementsAre(0, 1));
      world = world.shrink();
      EXPECT_THAT(names_in(world, me), testing::ElementsAre(2, 3, 4));
    }
    EXPECT_TRUE(stopwatch.is_within(15s));
    settled.arrive_and_wait();
  });
}

TEST_F(LostHost, BehindAFirewallThatRejectsIsSilentAndNotDead) {
  Latch ready(3);
  Latch settled(3);
  run({0, 1, 2}, "2 s", [&](Communicator& world) {
    const int me = world.rank();
    if (me == 2) {
      for (const int host : {0, 1, 2}) {
        const std::string others = host == 2 ? "{ 10.77.0.1, 10.77.0.2 }" : "10.77.0.3";
        // Open connections are reset, and new ones get ICMP's "port unreachable".
        ASSERT_TRUE(hosts_.run(
            host,
            fmt::format(
                "nft 'table ip t {{ chain in {{ type filter hook input priority 0; ip saddr {0} "
                "tcp flags syn reject; ip saddr {0} tcp flags psh reject with tcp reset; }}; }}'",
                others)));
      }
    }
    ready.arrive_and_wait();
    if (me == 2) {
      expect_error({ErrorCode::timeout, {}, {"majority"}}, [&] { world = world.shrink(); });
    } else {
      world = world.shrink();
      EXPECT_THAT(names_in(world, me), testing::ElementsAre(0, 1));
    }
    settled.arrive_and_wait();
  });
}

/// Has TCP_INFO succeed and write nothing, which leaves zeros where gVisor does.
void hide_tcp_info() {
  std::array<sock_filter, 8> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsockopt, 0, 5),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TCP_INFO, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

TEST_F(LostHost, IsFoundWhereTheKernelHidesItsProbes) {
  Latch ready(2);
  Latch found(2);
  const Environment settings{
      {"MASTER_ADDR", Hosts::address(0)}, {"HOCKET_HOST_TIMEOUT", "2"}, {"HOCKET_TIMEOUT", "30"}};
  run_processes({.count = 2, .environment = settings}, [&](int rank) {
    hosts_.enter(rank);
    hide_tcp_info();
    Communicator world = init();
    world.barrier();
    ready.arrive_and_wait();
    if (rank == 0) {
      hosts_.unplug(1);
    }
    expect_error({ErrorCode::timeout, {{1 - rank}}, {"HOCKET_HOST_TIMEOUT"}},
                 [&] { reduce_for_ever(world, 10); });
    found.arrive_and_wait();
  });
}

TEST_F(LostHost, IsNeverAProcessThatIsStoppedWithItsBuffersFull) {
  Victim victim;
  run({0, 1}, "1", [&](Communicator& world) {
    std::vector<int> data(8 << 20, world.rank());
    if (world.rank() == 1) {
      Request receive = world.recv_async(data, 0);
      world.barrier();
      victim.freeze();
      receive.wait();
      EXPECT_EQ(data.back(), 0);
    } else {
      world.barrier();
      victim.wait_until_frozen();
      // Far more than the control connection holds.
      detail::CommunicatorAccess::group_of(world).inspect([](const auto& members, auto&) {
        for (int letter = 0; letter < 100; ++letter) {
          members.send(1, detail::Notes{.last_calls = std::string(100'000, ' ')});
        }
      });
      Request send = world.send_async(data, 1);
      EXPECT_FALSE(send.wait_for(6s));
      victim.signal(SIGCONT);
      send.wait();
    }
    world.barrier();
  });
}

TEST_F(LostHost, AShorterOutageIsSurvivedAndSoonOver) {
  // The kernel's own pauses would have grown to 12.8 s.
  constexpr auto outage = 13s;
  Stopwatch stopwatch;
  Shared<bool> is_over;
  run({0, 1}, "20", [&](Communicator& world) {
    const std::jthread cable([&, is_mine = world.rank() == 0] {
      if (is_mine) {
        hosts_.unplug(1);
        std::this_thread::sleep_for(outage);
        hosts_.plug_in(1);
        stopwatch.restart();
        is_over->store(true);
      }
    });
    for (std::vector<int> flags(100'000); flags.front() == 0; world.all_reduce(flags)) {
      flags.front() = is_over->load() ? 1 : 0;
    }
    if (std::filesystem::exists("/proc/sys/net/ipv4/tcp_rto_max_ms")) {
      EXPECT_TRUE(stopwatch.is_within(3s));
    }
  });
}

TEST_F(LostHost, AConnectionThatOneKernelGaveUpOnIsNoDeath) {
  ASSERT_TRUE(hosts_.run(1, "echo 1 >/proc/sys/net/ipv4/tcp_retries2"));
  Latch ready(2);
  Latch has_given_up(1);
  Latch settled(2);
  run({0, 1}, "60", [&](Communicator& world) {
    ready.arrive_and_wait();
    if (world.rank() == 1) {
      hosts_.unplug(1);
      expect_error({ErrorCode::timeout, {{0}}}, [&] { world.barrier(); });
      hosts_.plug_in(1);
      has_given_up.count_down();
    } else {
      has_given_up.wait();
      // The other's verdict, unless its control connection takes longer to mend than a broken data
      // connection may go unreported.
      EXPECT_THAT([&] { two_barriers(world); },
                  testing::ThrowsMessage<Error>(
                      testing::ContainsRegex("has not answered|though both are alive")));
    }
    settled.arrive_and_wait();
  });
}

TEST_F(LostHost, AControlConnectionThatIsResetIsMadeAgain) {
  Latch ready(2);
  Latch is_reset(1);
  run_processes({.count = 2, .environment = {{"MASTER_ADDR", Hosts::address(0)}}}, [&](int rank) {
    hosts_.enter(rank);
    Communicator world = init();
    ready.arrive_and_wait();
    if (rank == 0) {
      // Only the control connections exist so far. Their next probes are answered with resets.
      EXPECT_TRUE(hosts_.run(
          1,
          "ports=$(ss -Htn state established | awk '{sub(/.*:/, \"\", $3); sub(/.*:/, \"\", $4);"
          " printf \"%s . %s, \", $4, $3}') && nft \"add table ip t;"
          " add chain ip t in { type filter hook input priority 0; };"
          " add rule ip t in tcp sport . tcp dport { $ports } reject with tcp reset\""));
      std::this_thread::sleep_for(3s);
      is_reset.count_down();
    }
    is_reset.wait();
    EXPECT_THAT(names_in(world, rank), testing::ElementsAre(0, 1));
  });
}

}  // namespace
}  // namespace hocket::test
