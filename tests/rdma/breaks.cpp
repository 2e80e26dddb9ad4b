// The fabric fails while the ranks and the mesh are well. The tcp provider is given ports of its
// own, so that a firewall can tell its connections from the mesh's.

#include <fmt/format.h>

#include "rdma/rdma.hpp"
#include "support/checker.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

class RdmaBreaks : public OnChannel {
 protected:
  void SetUp() override {
    if (!hosts_) {
      skip_without("network namespaces");
    }
  }

  void on_two_hosts(const RankBody& body) {
    spawn({.count = 2,
           .environment = {{"MASTER_ADDR", Hosts::address(0)},
                           {"HOCKET_HOST_TIMEOUT", "5"},
                           {"FI_NET_PORT_LOW_RANGE", "2000"},
                           {"FI_NET_PORT_HIGH_RANGE", "2099"},
                           {"FI_TCP_PORT_LOW_RANGE", "2000"},
                           {"FI_TCP_PORT_HIGH_RANGE", "2099"}}},
          [&](int rank) {
            hosts_.enter(rank);
            Communicator world = init();
            body(world);
          });
  }

  void filter_fabric(const std::string& verdict) const {
    EXPECT_TRUE(hosts_.run(
        0,
        fmt::format("nft 'add table ip t; add chain ip t in {{ type filter hook input priority "
                    "0; }}; add rule ip t in tcp sport 2000-2099 {0}; add rule ip t in tcp dport "
                    "2000-2099 {0}'",
                    verdict)));
  }
  void clear_filter() const { EXPECT_TRUE(hosts_.run(0, "nft delete table ip t")); }

  void slow_down(int host) const {
    EXPECT_TRUE(hosts_.run(host, "tc qdisc add dev eth0 root tbf rate 8mbit burst 16k limit 64k"));
  }

 private:
  Hosts hosts_{2};
};
INSTANTIATE_TEST_SUITE_P(, RdmaBreaks, testing::Values("rdma"),
                         [](const auto& test) { return test.param; });

TEST_P(RdmaBreaks, WhatAResetConnectionLostIsSentAgain) {
  on_two_hosts([&](Communicator& world) {
    std::atomic<bool> is_over = world.rank() != 0;
    world.barrier();
    const std::jthread resets([&] {
      for (int round = 0; round < 5 && !is_over; ++round) {
        filter_fabric("reject with tcp reset");
        std::this_thread::sleep_for(50ms);
        clear_filter();
        std::this_thread::sleep_for(700ms);
      }
      is_over = true;
    });
    Checker checker(world, {0, 1});
    for (int all_are_over = 0; all_are_over == 0; world.all_reduce(all_are_over, ReduceOp::min)) {
      checker.check_each_verb({.count = 1000});
      checker.check_each_verb({.count = 500'000});
      all_are_over = is_over ? 1 : 0;
    }
  });
}

TEST_P(RdmaBreaks, AFailureHalfwayThroughAPieceLeavesItsBufferAlone) {
  slow_down(0);
  on_two_hosts([](Communicator& world) {
    Communicator doomed = world.subgroup({0, 1});
    doomed.barrier();
    std::vector<char> bytes(4 << 20, 1);
    Request request = world.rank() == 0 ? doomed.send_async(bytes, 1) : doomed.recv_async(bytes, 0);
    if (world.rank() == 1) {
      std::this_thread::sleep_for(300ms);
      doomed.abort();
    }
    expect_error({ErrorCode::aborted}, [&] { request.wait(); });
    std::ranges::fill(bytes, 2 + world.rank());
    Checker(world, {0, 1}).check({.count = 100'000});
    EXPECT_EQ(std::ranges::count(bytes, 2 + world.rank()), std::ssize(bytes));
  });
}

TEST_P(RdmaBreaks, AFabricThatNeverCarriedAnythingIsNamed) {
  filter_fabric("drop");
  on_two_hosts([](Communicator& world) {
    expect_error({ErrorCode::system, {{0, 1}}, {"cannot use rdma", "on eth0", "carried nothing"}},
                 [&] { world.barrier(); });
  });
}

TEST_P(RdmaBreaks, AFabricThatStopsIsNamed) {
  for (const std::int64_t count : {10, 1 << 20}) {
    Latch has_worked(2);
    Latch is_cut(1);
    on_two_hosts([&](Communicator& world) {
      world.barrier();
      has_worked.arrive_and_wait();
      if (world.rank() == 0) {
        filter_fabric("drop");
        is_cut.count_down();
      }
      is_cut.wait();
      expect_error({ErrorCode::system, {{0, 1}}, {"both are alive", "carried nothing"}}, [&] {
        world.all_reduce(numbers(count, 0));
        world.barrier();  // The cut is one-way, so one rank may get this far.
      });
    });
    clear_filter();
  }
}

}  // namespace
}  // namespace hocket::test
