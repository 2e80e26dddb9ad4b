// Links of several connections, and the descriptors that links take.

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "base/processors.hpp"
#include "net/socket.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

std::vector<int> connections() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    sockaddr_storage peer{};
    socklen_t length = sizeof peer;
    const int fd = std::stoi(entry.path().filename());
    if (fd > 2 && getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        peer.ss_family != AF_UNIX) {
      found.push_back(fd);
    }
  }
  return found;
}

int count_connections() { return static_cast<int>(connections().size()); }

double bytes_received_on(const std::string& device) {
  std::ifstream devices("/proc/thread-self/net/dev");
  double bytes = 0;
  for (std::string word; devices >> word && word != device + ":";) {
  }
  devices >> bytes;
  return bytes;
}

/// Its bits depend on the order of additions.
std::vector<float> awkward_sum(Communicator& world) {
  std::vector<float> data(1'000'003);
  for (std::size_t index = 0; index < data.size(); ++index) {
    data[index] = 1.0F / static_cast<float>(1 + index + world.rank());
  }
  world.all_reduce(data);
  return data;
}

class Striping : public testing::Test {
 protected:
  void SetUp() override {
    if (!hosts_) {
      skip_without("network namespaces");
    }
  }

  void add_second_cable() {
    const Shared<pid_t> far;
    Latch is_laid(1);
    run_processes({.count = 2}, [&](int host) {
      hosts_.enter(host);
      if (host == 1) {
        far->store(getpid());
        is_laid.wait();
        return;
      }
      wait_until([&] { return far->load() != 0; });
      EXPECT_TRUE(hosts_.run(
          0, "ip link add eth1 type veth peer name eth1 netns " + std::to_string(far->load())));
      is_laid.count_down();
    });
    for (const int host : {0, 1}) {
      ASSERT_TRUE(hosts_.run(host, "ip link set eth1 up && ip address add 10.88.0." +
                                       std::to_string(host + 1) + "/24 dev eth1"));
    }
  }

  void run(Environment environment, const RankBody& body) {
    environment.insert({{"MASTER_ADDR", Hosts::address(0)}, {"HOCKET_TIMEOUT", "60"}});
    run_processes({.count = 2, .environment = environment}, [&](int rank) {
      hosts_.enter(rank);
      Communicator world = init();
      body(world);
      world.barrier();
    });
  }

  Hosts hosts_{2};
};

TEST_F(Striping, IsTriedWhenAFlowHasABacklogAndKeepsTheBits) {
  run({}, [](Communicator& world) {
    for (int call = 0; call < 200; ++call) {
      world.all_reduce(numbers(256, 0));
    }
    const std::vector<int> before = connections();
    EXPECT_LE(before.size(), 3);
    for (const int connection : before) {
      constexpr unsigned cap = 4'000'000;
      setsockopt(connection, SOL_SOCKET, SO_MAX_PACING_RATE, &cap, sizeof cap);
    }
    world.barrier();
    const std::vector<float> first = awkward_sum(world);
    EXPECT_TRUE(awkward_sum(world) == first);
    wait_until([&] { return connections().size() > before.size(); });
  });
}

TEST_F(Striping, LeavesLoopbackAlone) {
  run_processes({.count = 2, .environment = {{"HOCKET_CHANNEL", "tcp"}}}, [](int) {
    Communicator world = init();
    for (int call = 0; call < 5; ++call) {
      awkward_sum(world);
    }
    EXPECT_EQ(count_connections(), 1);
    world.barrier();
  });
}

TEST_F(Striping, SpreadsOverAListOfInterfacesOnOnePort) {
  add_second_cable();
  run({{"HOCKET_INTERFACE", " ETH0, eth1 "}, {"HOCKET_PORT_RANGE", "30000"}},
      [](Communicator& world) {
        awkward_sum(world);
        wait_until([&] { return count_connections() >= 9; });
        const double first = bytes_received_on("eth0");
        const double second = bytes_received_on("eth1");
        for (int call = 0; call < 10; ++call) {
          awkward_sum(world);
        }
        EXPECT_GT(bytes_received_on("eth0") - first, 12e6);
        EXPECT_GT(bytes_received_on("eth1") - second, 12e6);
      });
}

TEST_F(Striping, GoesWithoutAnInterfaceThatCannotBeReachedAndSaysSo) {
  add_second_cable();
  ASSERT_TRUE(hosts_.run(0, "ip route add unreachable 10.88.0.2"));
  run({{"HOCKET_INTERFACE", "eth0,eth1"}}, [](Communicator& world) {
    CapturedStderr warnings;
    const std::vector<float> first = awkward_sum(world);
    wait_until([&] { return world.rank() == 1 || !warnings.so_far().empty(); });
    EXPECT_TRUE(awkward_sum(world) == first);
    EXPECT_EQ(warnings.finish().find("at 10.88.0.2") != std::string::npos, world.rank() == 0);
  });
}

TEST_F(Striping, AFlowThatIsResetIsABrokenLink) {
  add_second_cable();
  run_processes(
      {.count = 2,
       .environment = {{"MASTER_ADDR", Hosts::address(0)}, {"HOCKET_INTERFACE", "eth0,eth1"}}},
      [&](int rank) {
        hosts_.enter(rank);
        Communicator world = init();
        // A connection that is cut during its handshake is only done without.
        for (int is_used = 0; is_used == 0; world.all_reduce(is_used, ReduceOp::min)) {
          awkward_sum(world);
          is_used = bytes_received_on("eth1") > 1e6 ? 1 : 0;
        }
        EXPECT_TRUE(hosts_.run(
            rank,
            "nft 'add table ip t; add chain ip t in { type filter hook input priority 0; };"
            " add rule ip t in iifname eth1 meta l4proto tcp tcp flags != rst reject with tcp "
            "reset'"));
        expect_error({ErrorCode::system, {{0, 1}}, {"broke, though both are alive"}}, [&] {
          for (int call = 0; call < 1000; ++call) {
            awkward_sum(world);
          }
        });
      });
}

// The lower rank of a pair dials, and the higher accepts.
TEST(Descriptors, LastUntilTheHardLimitWhichIsNamed) {
#ifdef HOCKET_IS_SANITIZED
  GTEST_SKIP() << "UBSan needs a pipe of its own to check a virtual call";
#endif
  for (const int limited : {0, 3}) {
    run_processes(
        {.count = 4, .environment = {{"HOCKET_CHANNEL", "tcp"}, {"HOCKET_TIMEOUT", "20"}}},
        [&](int rank) {
          Communicator world = init();
          const std::vector<int> sent(4);
          std::vector<int> received(4);
          world.all_to_all(sent, received);
          const rlimit limit{64, rank == limited ? 300UL : 1000UL};
          ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
          std::vector<Communicator> groups;
          while (groups.size() < 100) {
            groups.push_back(world.subgroup({0, 1, 2, 3}));
          }
          int served = 0;
          expect_error({ErrorCode::system, {}, {"hard limit of `ulimit -n`"}}, [&] {
            for (Communicator& group : groups) {
              group.all_to_all(sent, received);
              group.barrier();
              ++served;
            }
          });
          EXPECT_GT(served, 50);
          world.barrier();
        });
  }
}

TEST(EncryptedLinks, OpenAFlowForEachThread) {
  if (detail::allowed_cpus().size() < 2) {
    GTEST_SKIP() << "needs two processors";
  }
  run_processes({.count = 2, .environment = {{"HOCKET_CHANNEL", "tcp"}}}, [](int) {
    Communicator clear = init({.threads = 2, .encrypt = false});
    const std::vector<float> expected = awkward_sum(clear);
    EXPECT_EQ(awkward_sum(clear), expected);
    EXPECT_EQ(count_connections(), 1);
    clear.barrier();
    Communicator encrypted = init({.threads = 2, .encrypt = true});
    for (int most = 0, calls_left = 20; calls_left > 0; calls_left -= most >= 3 ? 1 : 0) {
      ASSERT_EQ(awkward_sum(encrypted), expected);
      most = count_connections();
      encrypted.all_reduce(most, ReduceOp::max);
    }
  });
}

}  // namespace
}  // namespace hocket::test
