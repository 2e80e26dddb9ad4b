// HOCKET_THREADS. The crew also has tests of its own, with more threads than a host may have cores.

#include <sched.h>

#include <cstdlib>

#include "base/processors.hpp"
#include "support/checker.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Threads);

TEST_P(Threads, ChangeNoResultWhicheverRanksHaveThem) {
  if (!is_native()) {
    GTEST_SKIP() << "this channel does its own copying";
  }
  for (const auto& threads : {std::vector{2, 2}, {2, 1}, {2, 2, 2}}) {
    spawn({.count = static_cast<int>(threads.size())}, [&](int rank) {
      Communicator world = init({.threads = threads[rank]});
      Checker checker(world);
      checker.check_each_verb({.count = 150'001});
      checker.check({.count = 400'001, .dtype = DType::bfloat16, .op = ReduceOp::avg});
      checker.share(4 << 20);
      checker.check({.count = 400'001, .shared = true});
      world.close();
    });
  }
}

TEST(ThreadsSetting, WarnsIfTheRankIsBoundToFewerProcessors) {
  run_processes({.environment = {{"HOCKET_THREADS", " 4 "}}}, [](int) {
    cpu_set_t one{};
    CPU_SET(detail::allowed_cpus().front(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CapturedStderr captured;
    init().close();
    EXPECT_NE(captured.finish().find("HOCKET_THREADS is 4, but this rank may run on only 1"),
              std::string::npos);
  });
}

}  // namespace
}  // namespace hocket::test
