// Processors 0 and 1 are on one socket and NUMA node, and 2 and 3 on another.

#include <sched.h>

#include "api/group.hpp"
#include "base/processors.hpp"
#include "cli/shell.hpp"
#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

using detail::Locality;

TEST(Numa, ProcessorsAreFoundWhereTheKernelPutsThem) {
  EXPECT_EQ(detail::locality_of({0, 1}), (Locality{0, 0}));
  EXPECT_EQ(detail::locality_of({3}), (Locality{1, 1}));
  EXPECT_EQ(detail::locality_of({1, 2}), detail::unconfined);
}

TEST(Numa, TheLauncherKeepsEachRankOnOneNode) {
  EXPECT_EQ(output_of("hocket run -n 2 sh -c 'echo $RANK $(taskset -cp $$ | cut -d: -f2)' | "
                      "grep -o '[01] .,.$' | sort"),
            "0 0,1\n1 2,3\n");
}

TEST(Numa, RanksLearnEachOthersNodesAndTheirSumsKeepTheirBits) {
  for (const int ranks : {4, 8}) {
    run_processes({.count = ranks}, [&](int rank) {
      cpu_set_t one{};
      CPU_SET(rank * 4 / ranks, &one);
      ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
      Communicator world = init();
      detail::CommunicatorAccess::group_of(world).inspect(
          [&](const detail::Members& members, const auto& /*channels*/) {
            for (int peer = 0; peer < ranks; ++peer) {
              const int node = peer * 2 / ranks;
              EXPECT_EQ(members.peer(peer).locality, (Locality{node, node}));
            }
          });
      Checker checker(world);
      for (const Verb verb : reducing_verbs) {
        checker.check({.verb = verb, .count = 10'007});
      }
    });
  }
}

}  // namespace
}  // namespace hocket::test
