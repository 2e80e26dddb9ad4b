// What groups hold, and what happens at the system's limits.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "faults/drill.hpp"
#include "support/scratch_folder.hpp"

namespace hocket::test {
namespace {

std::ptrdiff_t entries_in(const char* folder) {
  return std::ranges::distance(std::filesystem::directory_iterator(folder));
}

int mapped_segments() {
  std::ifstream maps("/proc/self/maps");
  int segments = 0;
  for (std::string line; std::getline(maps, line);) {
    segments += line.find("memfd:hocket") != std::string::npos ? 1 : 0;
  }
  return segments;
}

void limit_file_size(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

HOCKET_CHANNEL_SUITE(Resources);

TEST_P(Resources, ClosedGroupsHoldNothingThoughTheirHandlesRemain) {
  launch(2, [](Communicator& world) {
    world.barrier();
    const auto descriptors = entries_in("/proc/self/fd");
    const int segments = mapped_segments();
    std::vector<Communicator> groups;
    while (groups.size() < 10) {
      groups.push_back(world.subgroup({0, 1}));
      groups.back().barrier();
      groups.back().close();
    }
    EXPECT_EQ(mapped_segments(), segments);
    wait_until([&] { return entries_in("/proc/self/fd") <= descriptors + 1; });
    world.barrier();
  });
}

TEST_P(Resources, GroupsThatOnlyAPeerMadeHoldNothingOnceItHasLeftThem) {
  launch(2, [](Communicator& world) {
    world.barrier();
    const auto descriptors = entries_in("/proc/self/fd");
    world.barrier();
    for (int made = 0; made < (world.rank() == 0 ? 30 : 0); ++made) {
      Communicator group = world.subgroup({0, 1});
      group.send(made, 1);
      group.abort();
    }
    world.barrier();
    wait_until([&] { return entries_in("/proc/self/fd") <= descriptors + 1; });
    if (world.rank() == 1) {
      expect_error({ErrorCode::aborted, {{0}}}, [&] { world.subgroup({0, 1}).barrier(); });
    }
    world.barrier();
  });
}

TEST_P(Resources, WaitingGroupsShareAFewThreadsThoughCallbacksBlockSome) {
  if (!is_native()) {
    GTEST_SKIP() << "Gloo has threads of its own for each group";
  }
  constexpr int blocked = 8;
  constexpr int waiting = 100;
  launch(2, [&](Communicator& world) {
    const auto threads = entries_in("/proc/self/task");
    std::vector<Communicator> groups;
    while (groups.size() < waiting) {
      groups.push_back(world.subgroup({0, 1}));
    }
    if (world.rank() == 1) {
      world.barrier();
      for (Communicator& group : groups) {
        group.barrier();
      }
      world.barrier();
      return;
    }
    std::atomic<int> completed = 0;
    for (Communicator& group : groups) {
      group.barrier_async().on_complete([&] {
        if (++completed <= blocked) {
          wait_until([&] { return completed == waiting; });
        }
      });
    }
    wait_until([&] { return entries_in("/proc/self/task") <= threads + 8; });
    world.barrier();
    wait_until([&] { return completed == waiting; });
    world.barrier();
    groups.clear();
  });
}

TEST(FileSizeLimit, RanksFallBackOnTcpAndStopTracing) {
  const ScratchFolder folder;
  run_processes({.count = 2, .environment = {{"HOCKET_TRACE", folder.path()}}}, [](int) {
    CapturedStderr output;
    limit_file_size(4096);
    Communicator world = init();
    for (int call = 0; call < 100; ++call) {
      const Tensor sum = numbers(100, call);
      world.all_reduce(sum);
      EXPECT_TRUE(counts_from(sum, 2 * call, 2));
    }
    world.close();
    limit_file_size(RLIM_INFINITY);
    EXPECT_THAT(output.finish(), testing::AllOf(testing::HasSubstr("such pairs use tcp"),
                                                testing::HasSubstr("stops tracing"),
                                                testing::HasSubstr("ulimit -f")));
  });
}

TEST(FileSizeLimit, AMeetingFileThatCannotBeWrittenIsAnError) {
  const ScratchFolder folder;
  const std::string method = "file://" + std::string(folder.path()) + "/meet";
  run_processes({.environment = {{"HOCKET_INIT_METHOD", method}, {"WORLD_SIZE", "2"}}}, [](int) {
    expect_error({ErrorCode::system, {}, {"ulimit -f"}}, [] {
      const std::shared_ptr<void> restore(nullptr, [](void*) { limit_file_size(RLIM_INFINITY); });
      limit_file_size(0);
      const Communicator world = init();
    });
  });
}

}  // namespace
}  // namespace hocket::test
