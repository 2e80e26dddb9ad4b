// What can go wrong inside Gloo, which the suites for all channels seldom or never reach.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

using Gloo = OnChannel;
INSTANTIATE_TEST_SUITE_P(, Gloo, testing::Values("gloo"));

/// This process's TCP connections. On one host, hocket itself has none once the ranks have met.
std::vector<int> tcp_connections() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    sockaddr_storage peer{};
    socklen_t length = sizeof(peer);
    if (getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        (peer.ss_family == AF_INET || peer.ss_family == AF_INET6)) {
      found.push_back(fd);
    }
  }
  return found;
}

/// Those that the first collective of `group` adds.
std::vector<int> connect(Communicator& group) {
  const std::vector<int> before = tcp_connections();
  group.barrier();
  std::vector<int> added = tcp_connections();
  std::erase_if(added, [&](int fd) { return std::count(before.begin(), before.end(), fd) > 0; });
  return added;
}

TEST_P(Gloo, ConnectsAtTheFirstCollectiveAndLetsGoAtClose) {
  Latch counted(3);
  launch(3, [&](Communicator& world) {
    const std::size_t before = tcp_connections().size();
    Communicator group = world.subgroup({2, 1, 0});
    EXPECT_EQ(connect(group).size(), 2U);
    counted.arrive_and_wait();
    group.close();
    EXPECT_LE(tcp_connections().size(), before);
  });
}

TEST_P(Gloo, CarriesEveryCollectiveSoALostConnectionIsAnErrorThatNamesIt) {
  Latch connected(2);
  launch(2, [&](Communicator& world) {
    std::vector<Communicator> groups;
    std::vector<int> sockets;
    for (std::size_t verb = 0; all_verbs.at(verb) != Verb::shift; ++verb) {
      sockets.push_back(connect(groups.emplace_back(world.subgroup({0, 1}))).at(0));
    }
    connected.arrive_and_wait();
    std::vector<Trial> trials;
    std::vector<Request> requests;
    for (const int socket : world.rank() == 0 ? sockets : std::vector<int>()) {
      shutdown(socket, SHUT_RDWR);
    }
    world.barrier();
    trials.reserve(groups.size());
    for (Communicator& group : groups) {
      trials.push_back(
          Checker(group).prepare({.verb = all_verbs.at(trials.size()), .async = true}));
      requests.push_back(trials.back().start());
    }
    for (Request& request : requests) {
      expect_error({.code = ErrorCode::system, .words = {"Gloo"}}, [&] { request.wait(); });
    }
  });
}

TEST_P(Gloo, RanksMayLayOutTheirPartsDifferently) {
  launch(3, [](Communicator& world) {
    Checker(world).check_each_verb(
        {.count = 1'001, .form = world.rank() == 1 ? PartForm::list : PartForm::joined});
  });
}

TEST_P(Gloo, MessagesOfSeveralPiecesAndSlabs) {
  launch(2, [](Communicator& world) {
    constexpr std::int64_t count = (4 << 20) + 3;
    const Tensor data = numbers(count, world.rank());
    world.reduce(data, 1, ReduceOp::avg);
    EXPECT_TRUE(counts_from(data, 0));
    world.broadcast(data.copy_(numbers(count, 5 * world.rank())), 1);
    EXPECT_TRUE(counts_from(data, 5));
    const Tensor part = numbers(world.rank() == 0 ? 3 : count - 3, -1);
    world.reduce_scatter({data.narrow(0, 0, 3), data.narrow(0, 3, count - 3)}, part);
    EXPECT_TRUE(counts_from(part, world.rank() == 0 ? 10 : 16, 2));
  });
}

TEST_P(Gloo, AbortEndsConnectingAtAnyPoint) {
  launch(3, [](Communicator& world) {
    for (int round = 0; round < 24; ++round) {
      Communicator group = world.subgroup({0, 1, 2});
      expect_error({ErrorCode::aborted, {{round % 3}}}, [&] {
        Request first = group.barrier_async();
        if (world.rank() == round % 3) {
          first.wait_for(round * round * 50us);
          group.abort();
        }
        first.wait();
        group.barrier();
      });
    }
  });
}

TEST_P(Gloo, ARankThatStopsMidwayIsNamedAndItsLateDataIsDropped) {
  Victim victim;
  Latch failed(1);
  launch(2, [&](Communicator& world) {
    constexpr std::int64_t count = 4 << 20;
    const Tensor data = numbers(count, 0, 0);
    world.barrier();
    const auto loop = [&] {
      while (true) {
        world.broadcast(data, 1);
      }
    };
    if (world.rank() == 1) {
      const std::jthread stopper([&] {
        std::this_thread::sleep_for(50ms);
        victim.freeze();
      });
      expect_error({ErrorCode::timeout}, loop);
      failed.count_down();
      return;
    }
    world.set_timeout(2s);
    expect_error({ErrorCode::timeout, {{1}}, {"not responding"}}, loop);
    data.copy_(numbers(count, 9));
    victim.signal(SIGCONT);
    failed.wait();
    EXPECT_TRUE(counts_from(data, 9));
  });
}

TEST_P(Gloo, ADeathMidwayIsNamedEvenIfAChildHoldsTheSockets) {
  for (const bool forks : {false, true}) {
    Victim victim;
    Latch reported(3);
    launch(four_losing({2}), [&](Communicator& world) {
      const Tensor data = numbers(1 << 20, 0, 0);
      world.barrier();
      if (world.rank() == 2) {
        if (forks && fork() == 0) {
          alarm(60);
          reported.wait();
          _exit(0);
        }
        victim.die_in(50ms);
      }
      expect_error({ErrorCode::peer_failed, {{2}}}, [&] {
        while (true) {
          world.all_reduce(data);
        }
      });
      EXPECT_TRUE(victim.is_within(1s));
      reported.count_down();
      Communicator survivors = world.shrink();
      Checker(survivors).check_each_verb({.count = 5});
    });
  }
}

}  // namespace
}  // namespace hocket::test
