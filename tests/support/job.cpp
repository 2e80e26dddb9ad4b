#include "support/job.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>
#include <string_view>
#include <utility>

#include "base/text.hpp"
#include "doubles/rank_gpu.hpp"
#include "support/shared.hpp"

namespace hocket::test {

namespace {

std::string variable_or(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

bool is_native_name(std::string_view channel) {
  const bool may_pick_nccl = channel == "auto" && test_device() != Device();
  return channel != "gloo" && channel != "nccl" && !may_pick_nccl;
}

constexpr int hosts_apart = 20;

/// With HOCKET_TEST_APART, each rank gets a host of its own, unless the test places them itself.
const Hosts* hosts_to_spread_over(Processes& processes) {
  if (!ranks_are_apart() || processes.environment.contains("MASTER_ADDR")) {
    return nullptr;
  }
  static const Hosts hosts(hosts_apart);
  if (!hosts) {
    skip_without("network namespaces");
    return nullptr;
  }
  processes.environment.insert({"MASTER_ADDR", Hosts::address(0)});
  return &hosts;
}

void join_and_run(Latch& joined, const RankBody& body) {
  Communicator world = init();
  joined.arrive_and_wait();
  body(world);
  world.close();
}

}  // namespace

std::vector<std::string> test_channels() {
  std::istringstream list(variable_or("HOCKET_TEST_CHANNELS", HOCKET_BUILT_CHANNELS));
  std::vector<std::string> channels;
  for (std::string name; std::getline(list, name, ',');) {
    channels.push_back(detail::normalized(name));
  }
  return channels;
}

Device test_device() {
  static const Device device(variable_or("HOCKET_TEST_DEVICE", "cpu"));
  return device;
}

int test_number(const char* name, int fallback) {
  const std::string text = variable_or(name, "");
  return text.empty() ? fallback : std::stoi(text);
}

std::string test_provider() { return variable_or("FI_PROVIDER", "tcp"); }

bool ranks_are_apart() { return test_number("HOCKET_TEST_APART", 0) != 0; }

bool channel_is_native() { return is_native_name(variable_or("HOCKET_CHANNEL", "auto")); }

bool OnChannel::is_native() { return is_native_name(GetParam()); }

void OnChannel::spawn(Processes processes, const std::function<void(int)>& body) {
  static const testing::TestInfo* last_run = nullptr;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  if (processes.count > test_number("HOCKET_TEST_MOST_RANKS", processes.count)) {
    if (last_run != test) {
      GTEST_SKIP() << "needs more ranks than HOCKET_TEST_MOST_RANKS";
    }
    return;
  }
  last_run = test;
  processes.environment.insert({{"HOCKET_CHANNEL", GetParam()}, {"HOCKET_TIMEOUT", "60"}});
  if (test_number("HOCKET_TEST_STRIPED_AND_ENCRYPTED", 0) != 0) {
    processes.environment.insert({{"HOCKET_ENCRYPT", "1"}, {"HOCKET_SECRET", test_secret}});
    if (!processes.environment.contains(
            "MASTER_ADDR")) {  // Links between hosts are striped anyway.
      processes.environment.insert({"HOCKET_INTERFACE", "lo,lo"});
    }
  }
  if (GetParam() == "rdma") {
    processes.environment.insert({"FI_PROVIDER", test_provider()});
  }
  const Hosts* apart = hosts_to_spread_over(processes);
  run_processes(processes, [&](int rank) {
    if (apart != nullptr) {
      apart->enter(rank % hosts_apart);
    }
    // Reusing freed buffers saves most of the suite's time, which would go to page faults.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    std::optional<RankGpu> gpu;
    if (test_device() != Device()) {
      gpu.emplace(rank, processes.count);
    }
    body(rank);
  });
}

void OnChannel::launch(const Processes& processes, const RankBody& body) {
  Latch joined(processes.count);
  spawn(processes, [&](int) { join_and_run(joined, body); });
}

void OnChannel::launch_on(const Hosts& hosts, const std::vector<int>& placement,
                          const RankBody& body) {
  const Processes processes{
      .count = static_cast<int>(placement.size()),
      .environment = {{"MASTER_ADDR", Hosts::address(placement.front())},
                      {"HOCKET_CHANNEL", GetParam() == "shm" ? "auto" : GetParam()}}};
  Latch joined(processes.count);
  spawn(processes, [&](int rank) {
    hosts.enter(placement[rank]);
    join_and_run(joined, body);
  });
}

std::optional<Error> expect_error(const ExpectedError& expected, const std::function<void()>& call,
                                  std::source_location where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "from here");
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    EXPECT_EQ(error.code(), expected.code) << message;
    EXPECT_EQ(error.ranks(), expected.ranks.value_or(error.ranks())) << message;
    EXPECT_TRUE(message.starts_with("hocket: ")) << message;
    for (const std::string& word : expected.words) {
      EXPECT_TRUE(message.find(word) != std::string_view::npos)
          << '"' << word << "\" is not in: " << message;
    }
    return error;
  }
  ADD_FAILURE() << "the call returned instead of throwing " << expected.code;
  return std::nullopt;
}

Tensor numbers(std::int64_t count, int first, int step) {
  const Tensor tensor = Tensor::empty({count}, DType::int32);
  auto* elements = tensor.data_ptr<std::int32_t>();
  for (std::int64_t index = 0; index < count; ++index) {
    elements[index] = static_cast<std::int32_t>(first + index * step);
  }
  return tensor.to(test_device());
}

testing::AssertionResult counts_from(const Tensor& tensor, int first, int step) {
  const Tensor copy = tensor.to(Device()).contiguous();
  const auto* elements = copy.data_ptr<std::int32_t>();
  for (std::int64_t index = 0, count = copy.numel(); index < count; ++index) {
    if (elements[index] != first + index * step) {
      return testing::AssertionFailure() << "element " << index << " of " << count << " is "
                                         << elements[index] << ", not " << first + index * step;
    }
  }
  return testing::AssertionSuccess();
}

CapturedStderr::CapturedStderr()
    : file_(memfd_create("stderr", MFD_CLOEXEC)), original_(dup(STDERR_FILENO)) {
  dup2(file_, STDERR_FILENO);
}

CapturedStderr::~CapturedStderr() {
  if (original_ >= 0) {
    std::fputs(finish().c_str(), stderr);
  }
  close(file_);
}

std::string CapturedStderr::so_far() const {
  std::string text(lseek(file_, 0, SEEK_CUR), '\0');
  text.resize(pread(file_, text.data(), text.size(), 0));
  return text;
}

std::string CapturedStderr::finish() {
  dup2(original_, STDERR_FILENO);
  close(std::exchange(original_, -1));
  return so_far();
}

}  // namespace hocket::test
