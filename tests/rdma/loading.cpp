#include <dlfcn.h>
#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "cli/shell.hpp"
#include "rdma/rdma.hpp"
#include "support/shared.hpp"

namespace hocket::test {

INSTANTIATE_TEST_SUITE_P(, Rdma, testing::Values("rdma"),
                         [](const auto& test) { return test.param; });

namespace {

std::vector<sighandler_t> signal_handlers() {
  std::vector<sighandler_t> handlers;
  for (int number = 1; number < SIGSYS; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

std::string start_of_munmap() {
  return {static_cast<const char*>(dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap")), 16};
}

TEST_P(Rdma, LoadingLeavesSignalHandlersAndMunmapAlone) {
  spawn({.count = 2}, [](int) {
    std::signal(SIGINT, [](int) {});
    const std::vector<sighandler_t> handlers = signal_handlers();
    const std::string code = start_of_munmap();
    init().all_reduce(numbers(1 << 20, 0));
    EXPECT_EQ(signal_handlers(), handlers);
    EXPECT_EQ(start_of_munmap(), code);
  });
}

TEST_P(Rdma, OtherChannelsLoadNothing) {
  launch({.count = 2, .environment = {{"HOCKET_CHANNEL", "auto"}, {"HOCKET_ENCRYPT", "0"}}},
         [](Communicator& world) {
           world.barrier();
           EXPECT_EQ(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
         });
}

int count_fabric_threads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == "hocket-fabric" ? 1 : 0;
  }
  return count;
}

TEST_P(Rdma, AllGroupsShareOneEndpointUntilTheLastCloses) {
  launch(2, [](Communicator& world) {
    std::vector<Communicator> groups;
    for (int index = 0; index < 20; ++index) {
      groups.emplace_back(world.subgroup({0, 1})).all_reduce(numbers(100'000, 0));
    }
    EXPECT_EQ(count_fabric_threads(), 1);
    groups.clear();
    wait_until([] { return count_fabric_threads() == 0; });
  });
}

TEST_P(Rdma, WaitingSleeps) {
  launch(2, [](Communicator& world) {
    const auto switches = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_nvcsw;
    };
    world.barrier();
    const std::clock_t time_before = std::clock();
    const long switches_before = switches();
    std::this_thread::sleep_for(world.rank() * 3s);
    world.all_reduce(numbers(100'000, 0));
    EXPECT_LT(std::clock() - time_before, CLOCKS_PER_SEC / 2);
    EXPECT_LT(switches() - switches_before, 1000);  // Polling would take thousands.
  });
}

TEST_P(Rdma, RanksOnDifferentProvidersAreToldSo) {
  spawn({.count = 2}, [](int rank) {
    setenv("FI_PROVIDER", rank == 0 ? "tcp" : "udp", 1);
    Communicator world = init();
    expect_error({ErrorCode::system, {{0, 1}}, {"cannot use rdma", "tcp", "udp", "FI_PROVIDER"}},
                 [&] { world.barrier(); });
  });
}

TEST_P(Rdma, WhatCannotWorkIsRefusedAtTheStart) {
  const auto expect_refusal = [](const Environment& environment, const std::string& word) {
    spawn({.count = 2, .environment = environment}, [&](int) {
      expect_error({ErrorCode::unsupported, {}, {"\"rdma\"", word}}, [] { std::ignore = init(); });
    });
  };
  expect_refusal({{"FI_PROVIDER", "telepathy"}}, "no device for FI_PROVIDER=telepathy");
  expect_refusal({{"HOCKET_ENCRYPT", "1"}}, "HOCKET_ENCRYPT is on");
  const Outcome unloadable =
      shell("touch libfabric.so.1; LD_LIBRARY_PATH=$PWD hocket bench -n 2 --channel rdma");
  EXPECT_EQ(unloadable.status, 1);
  EXPECT_THAT(unloadable.err, HasSubstr("install libfabric"));
}

TEST(RdmaDoctor, SaysWhatEachChannelWouldUse) {
  const std::string report =
      output_of("HOCKET_CHANNEL=' RDMA' FI_PROVIDER=tcp hocket run -n 2 hocket doctor");
  EXPECT_THAT(report, ContainsRegex("\"rdma\" uses tcp.* on lo at 127.0.0.1, as "));
  EXPECT_THAT(report, HasSubstr("\"auto\" uses none"));
  EXPECT_THAT(report, HasSubstr("): rdma, "));
}

}  // namespace
}  // namespace hocket::test
