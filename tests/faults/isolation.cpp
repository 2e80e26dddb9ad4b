// Trouble with one group, one peer or one link stays there, and is reported as what it is.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "api/group.hpp"
#include "base/errors.hpp"
#include "faults/drill.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Isolation);

using OnTcp = OnChannel;
INSTANTIATE_TEST_SUITE_P(, OnTcp, testing::Values("tcp"));

using OnOneHost = OnChannel;
INSTANTIATE_TEST_SUITE_P(, OnOneHost, testing::Values("auto"));

TEST_P(Isolation, AGroupThatIsBusyHidesNoDeathFromAnother) {
  Victim victim;
  Latch is_busy(1);
  launch({.count = 2, .signals = {{1, SIGKILL}}}, [&](Communicator& world) {
    std::array groups{world.subgroup({0, 1}), world.subgroup({0, 1}), world.subgroup({0, 1})};
    world.barrier();
    if (world.rank() == 1) {
      is_busy.wait();
      victim.die();
    }
    // Two, as the order in which groups hear of a death is not fixed.
    const auto hold = [&](Communicator& group, const std::function<void()>& meanwhile) {
      detail::CommunicatorAccess::group_of(group).inspect([&](auto&, auto&) { meanwhile(); });
    };
    hold(groups[0], [&] {
      hold(groups[2], [&] {
        is_busy.count_down();
        expect_error({ErrorCode::peer_failed, {{1}}}, [&] { groups[1].barrier(); });
        expect_error({ErrorCode::peer_failed, {{1}}}, [&] { world.barrier(); });
      });
    });
    EXPECT_TRUE(victim.is_within(1s));
    for (const int busy : {0, 2}) {
      expect_error({ErrorCode::peer_failed, {{1}}}, [&] { groups.at(busy).barrier(); });
    }
  });
}

TEST(Warnings, WaitForNoReaderButReachOneThatComes) {
  run_processes({.limit = 30s}, [](int) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    std::string text(fcntl(ends[1], F_GETPIPE_SZ), 'x');
    ASSERT_EQ(write(ends[1], text.data(), text.size()), std::ssize(text));
    const int original = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    for (int count = 0; count < 1000; ++count) {
      detail::warn("stuck");
    }
    dup2(original, STDERR_FILENO);
    ASSERT_EQ(read(ends[0], text.data(), text.size()), std::ssize(text));
    const std::string_view line = "hocket: stuck\n";
    text.resize(read(ends[0], text.data(), line.size()));
    EXPECT_EQ(text, line);
  });
}

TEST_P(Isolation, StoppedReceiversHoldUpNoSendToAnother) {
  constexpr int unread = 16;
  constexpr int words_in_64_kib = 16 << 10;
  std::array<Victim, 2> victims;
  launch(4, [&](Communicator& world) {
    world.set_timeout(20s);
    const int me = world.rank();
    int hello = 0;
    if (me == 0) {
      for (const int peer : {1, 2, 3}) {
        world.send(hello, peer, 1);
        world.recv(hello, peer, 1);
      }
      for (const int stopped : {1, 2}) {
        victims.at(stopped - 1).wait_until_frozen();
        for (int message = 0; message < unread; ++message) {
          world.send(numbers(words_in_64_kib, message), stopped);
        }
      }
      world.send(numbers(1 << 20, 3), 3);
      world.recv(hello, 3, 1);
      for (const Victim& victim : victims) {
        victim.signal(SIGCONT);
      }
      return;
    }
    world.recv(hello, 0, 1);
    world.send(hello, 0, 1);
    const Tensor out = numbers(me == 3 ? 1 << 20 : words_in_64_kib, -1);
    if (me == 3) {
      world.recv(out, 0);
      EXPECT_TRUE(counts_from(out, 3));
      world.send(hello, 0, 1);
      return;
    }
    victims.at(me - 1).freeze();
    for (int message = 0; message < unread; ++message) {
      world.recv(out, 0);
      EXPECT_TRUE(counts_from(out, message));
    }
  });
}

/// Resets the connections that have carried much data, as a firewall might.
int reset_data_connections() {
  int count = 0;
  for (int fd = 3; fd < 256; ++fd) {
    tcp_info info{};
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
        info.tcpi_bytes_received > 100'000) {
      const sockaddr nobody{AF_UNSPEC};
      count += connect(fd, &nobody, sizeof nobody) == 0 ? 1 : 0;
    }
  }
  return count;
}

TEST_P(OnTcp, AResetConnectionIsNamedWithTheSystemsReason) {
  for (const bool sends : {false, true}) {
    Stopwatch stopwatch;
    Latch called(2);
    Latch reset(1);
    launch(2, [&](Communicator& world) {
      const Tensor data = numbers(1 << 18, 0);
      const auto call = [&] {
        if (!sends) {
          return world.all_reduce(data);
        }
        world.rank() == 0 ? world.send(data, 1) : void(world.recv(data, 0));
      };
      call();
      called.arrive_and_wait();
      if (world.rank() == 1) {
        EXPECT_EQ(reset_data_connections(), 1);
        stopwatch.restart();
        reset.count_down();
      }
      reset.wait();
      expect_error({ErrorCode::system, {{0, 1}}, {"the connection from", "reset by peer"}}, call);
      EXPECT_TRUE(stopwatch.is_within(1s));
    });
  }
}

// Its worth is under the sanitizers.
TEST_P(Isolation, ACallbackMayCloseTheGroupThatAnotherThreadWaitsIn) {
  spawn({.count = 2}, [](int rank) {
    cpu_set_t one_core{};  // So that a waiting thread asks the links whom it waits for.
    sched_getaffinity(0, sizeof one_core, &one_core);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&one_core) > 1; --core) {
      CPU_CLR(core, &one_core);
    }
    ASSERT_EQ(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    Communicator world = init();
    Communicator group = world.subgroup({0, 1});
    group.barrier();
    if (rank == 0) {
      Request request = group.all_reduce_async(numbers(1, 0));
      request.on_complete([&] {
        expect_error({ErrorCode::aborted}, [&] { group.barrier(); });
        group.close();
        std::this_thread::sleep_for(100ms);
      });
      const std::jthread waiter(
          [&] { expect_error({ErrorCode::aborted}, [&] { request.wait(); }); });
      std::this_thread::sleep_for(100ms);
      group.abort();
    }
    world.barrier();
  });
}

// With a search for each, these would outlast the test's limit many times over.
TEST_P(Isolation, ManyPendingTransfersMatchInAnyOrder) {
  launch(2, [&](Communicator& world) {
    constexpr int count = 100'000;
    std::vector<int> sent(count);
    std::iota(sent.begin(), sent.end(), 0);
    for (const bool is_reversed : {false, true}) {
      std::vector<int> received(count);
      std::vector<std::variant<Send, Recv>> batch;
      for (int tag = 0; tag < count; ++tag) {
        const int wanted = is_reversed ? count - 1 - tag : tag;
        batch.emplace_back(Send{sent[tag], 1 - world.rank(), tag});
        batch.emplace_back(Recv{received[wanted], 1 - world.rank(), wanted});
      }
      world.batch(batch);
      EXPECT_TRUE(received == sent);
    }
  });
}

TEST_P(Isolation, AnIdleGroupHoldsNoThreadAndGetsOneBack) {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  launch(2, [&](Communicator& world) {
    world.barrier();
    const auto before = threads();
    for (int round = 0; round < 2; ++round) {
      Latch completed(1);
      const Tensor out = numbers(1, -1);
      if (world.rank() == 0) {
        world.recv_async(out, 1).on_complete([&] { completed.count_down(); });
        world.send(round, 1);
        completed.wait();
        EXPECT_TRUE(counts_from(out, round));
      } else {
        world.recv(out, 0);
        world.send(out, 0);
      }
      wait_until([&] { return threads() <= before; });
    }
  });
}

void become(uid_t user) {
  ASSERT_EQ(seteuid(user), 0);
  // That has undone both.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 1);
}

TEST_P(OnOneHost, DescriptorsInFlightOnlyDelaySharedMemory) {
  Latch clogged(2);
  spawn({.count = 2}, [&](int) {
    Communicator world = init();
    world.barrier();
    // Without privileges, the kernel holds a user's descriptors in flight to the sender's limit.
    const uid_t user = geteuid();
    become(user == 0 ? 65534 : user);
    const rlimit few{200, 200};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
    alignas(cmsghdr) std::array<char, CMSG_LEN(sizeof(int) * 250)> rights{};
    new (rights.data()) cmsghdr{rights.size(), SOL_SOCKET, SCM_RIGHTS};
    std::fill_n(reinterpret_cast<int*>(rights.data() + CMSG_LEN(0)), 250, STDERR_FILENO);
    const msghdr message{.msg_control = rights.data(), .msg_controllen = rights.size()};
    sendmsg(ends[0], &message, 0);  // Refused only if the other rank has used up the allowance.
    clogged.arrive_and_wait();

    CapturedStderr warnings;
    Communicator group = world.subgroup({0, 1});
    Request request = group.barrier_async();
    request.wait_for(100ms);
    close(ends[1]);
    request.wait();
    detail::CommunicatorAccess::group_of(group).inspect(
        [&](auto&, auto& channel) { EXPECT_EQ(channel.transport_to(1 - group.rank()), "shm"); });
    EXPECT_EQ(warnings.finish(), "");
    become(user);
  });
}

TEST_P(OnOneHost, FallingBackToTcpWarnsOnceWithTheCause) {
  launch(2, [](Communicator& world) {
    world.barrier();
    CapturedStderr warnings;
    if (world.rank() == 1) {  // Too small for a segment, and enough for the warning.
      std::signal(SIGXFSZ, SIG_IGN);
      const rlimit small{1 << 16, 1 << 16};
      ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    }
    for (int group = 0; group < 3; ++group) {
      world.subgroup({0, 1}).barrier();
    }
    const std::string text = warnings.finish();
    EXPECT_THAT(text, testing::HasSubstr("cannot use shm"));
    EXPECT_THAT(text, testing::HasSubstr(world.rank() == 1 ? "File too large" : "no descriptor"));
    EXPECT_EQ(std::ranges::count(text, '\n'), 1);
  });
}

}  // namespace
}  // namespace hocket::test
