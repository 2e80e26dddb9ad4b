#include "shell.hpp"
#include "support/hosts.hpp"
#include "support/processes.hpp"

namespace hocket::test {
namespace {

TEST(Doctor, DescribesAWorldOfOne) {
  EXPECT_THAT(output_of("hocket doctor"),
              ContainsRegex("^launcher: .*\nhosts:\n  .*: rank 0\nno problem found\n$"));
}

TEST(Doctor, MeasuresTheTransportInUse) {
  for (const std::string transport : {"shm", "tcp"}) {
    EXPECT_THAT(output_of("HOCKET_CHANNEL=" + transport + " hocket doctor -n 3"),
                ContainsRegex(": ranks 0-2\n.*rank 0 .* and rank 1 .*: " + transport +
                              ", [0-9.]+ us, [0-9.]+ GB/s\nno problem found\n$"));
  }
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
                  ContainsRegex("GB/s\n[^\n]*GB/s\n  rank 1 [^\n]* and rank 2 [^\n]*FAILED\n"
                                ".*" +
                                Hosts::address(2) + ".*HOCKET_PORT_RANGE.*broken links: 1"));
    }
  });
}

}  // namespace
}  // namespace hocket::test
