#include <fmt/format.h>
#include <unistd.h>

#include "shell.hpp"
#include "support/hosts.hpp"
#include "support/processes.hpp"

namespace hocket::test {
namespace {

/// The machine that runs the tests may deserve a warning.
const std::string all_is_well = "(no problem found|warnings:.*no broken link)\n$";

TEST(Doctor, DescribesAWorldOfOne) {
  EXPECT_THAT(output_of("hocket doctor"),
              ContainsRegex("^launcher: .*\nkey: .*same user.*/.config/hocket/key\nencryption: "
                            "between hosts\nfabrics of rank 0:\n.*\nhosts:\n  .*: rank 0\n" +
                            all_is_well));
}

TEST(Doctor, SaysWhereTheKeyComesFrom) {
  EXPECT_THAT(output_of("hocket doctor -n 1"), ContainsRegex("key: made up by hocket run\n"));
  EXPECT_THAT(output_of("HOCKET_SECRET=mine HOCKET_ENCRYPT=off hocket doctor"),
              ContainsRegex("key: HOCKET_SECRET\nencryption: none"));
}

TEST(Doctor, NamesTheVariableNearestToAnUnknownOne) {
  EXPECT_THAT(output_of("HOCKET_ENCRYPTION=0 HOCKET_timout=5 HOCKET_TRACE= hocket doctor 2>&1 "
                        ">/dev/null | sort -f"),
              ContainsRegex("^hocket: HOCKET_ENCRYPTION [^\n]* HOCKET_ENCRYPT\nhocket: "
                            "HOCKET_timout [^\n]* HOCKET_TIMEOUT\n$"));
}

TEST(Doctor, MeasuresTheTransportInUse) {
  for (const std::string transport : {"shm", "tcp"}) {
    EXPECT_THAT(output_of("HOCKET_CHANNEL=" + transport + " hocket doctor -n 3"),
                ContainsRegex(fmt::format(
                    ": ranks 0-2\n.*rank 0 .* and rank 1 .*: {}, [0-9.]+ us, [0-9.]+ GB/s\n{}",
                    transport, all_is_well)));
  }
}

TEST(Doctor, WarnsOfFewDescriptorsAndFoldsRanksThatAgree) {
  EXPECT_THAT(output_of("ulimit -n 1024; hocket doctor -n 3"),
              ContainsRegex("warnings:\n.*ranks 0-2: the hard limit on descriptors is 1024.*"
                            "no broken link\n$"));
}

TEST(Doctor, WarnsOfAQuota) {
  if (geteuid() != 0) {
    return skip_without("root");
  }
  EXPECT_THAT(output_of(R"(unshare -m sh -ec 'mount -t tmpfs none /sys/fs/cgroup
      echo 50000 100000 >/sys/fs/cgroup/cpu.max
      mkdir /sys/fs/cgroup/cpu; cd /sys/fs/cgroup/cpu
      echo 50000 >cpu.cfs_quota_us; echo 100000 >cpu.cfs_period_us
      hocket doctor -n 2')"),
              ContainsRegex("ranks 0.*1: a CPU quota allows 0.5 cores"));
}

TEST(Doctor, NamesThePairsThatFellBackToTcp) {
  // A segment counts as a file.
  EXPECT_THAT(output_of(R"(hocket run -n 3 bash -c 'trap "" XFSZ; ((RANK < 2)) || ulimit -f 1
                                                    exec hocket doctor' 2>/dev/null)"),
              ContainsRegex("rank 2: fell back to TCP for ranks 0.*1 on the same host"));
}

TEST(Doctor, FindsALinkThatOneFlowCannotFill) {
  const Hosts hosts(2);
  if (!hosts) {
    return skip_without("the right to make network namespaces");
  }
  run_processes({.count = 2, .environment = {{"MASTER_ADDR", Hosts::address(0)}}}, [&](int rank) {
    hosts.enter(rank);
    const std::string output = output_of("RANK=" + std::to_string(rank) +
                                         " WORLD_SIZE=2 LD_PRELOAD=" HOCKET_FLOW_CAP
                                         " FLOW_CAP_BYTES=5000000 hocket doctor");
    if (rank == 0) {
      EXPECT_THAT(output, HasSubstr("One flow cannot fill this link"));
    }
  });
}

TEST(Doctor, SaysWhatToCheckWhenARankIsMissing) {
  const Outcome outcome =
      shell("HOCKET_TIMEOUT=200ms hocket run -n 1 env WORLD_SIZE=2 hocket doctor");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("could not meet:\n.*rank 1.*every rank was started"));
}

TEST(Doctor, NamesThePairOfHostsThatAFirewallKeepsApart) {
  const Hosts hosts(3);
  if (!hosts) {
    return skip_without("the right to make network namespaces");
  }
  ASSERT_TRUE(hosts.run(2,
                        "nft 'add table ip wall; add chain ip wall in "
                        "{ type filter hook input priority 0; }; add rule ip wall in ip saddr " +
                            Hosts::address(1) + " drop'"));
  run_processes({.count = 3, .environment = {{"MASTER_ADDR", Hosts::address(0)}}}, [&](int rank) {
    hosts.enter(rank);
    const Outcome outcome =
        shell("RANK=" + std::to_string(rank) + " WORLD_SIZE=3 HOCKET_TIMEOUT=3 hocket doctor");
    EXPECT_EQ(outcome.status, rank == 0 ? 1 : 0) << outcome.err;
    if (rank == 0) {
      EXPECT_THAT(outcome.out,
                  ContainsRegex("GB/s\n.*GB/s[^F]*  rank 1 [^\n]* and rank 2 [^\n]*FAILED\n"
                                ".*" +
                                Hosts::address(2) + ".*HOCKET_PORT_RANGE.*broken links: 1"));
    }
  });
}

}  // namespace
}  // namespace hocket::test
