#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "hocket/hocket.hpp"
#include "support/hosts.hpp"
#include "support/processes.hpp"

namespace hocket::test {

using namespace std::chrono_literals;

/// The comma-separated names in HOCKET_TEST_CHANNELS, or every CPU channel that was built.
std::vector<std::string> test_channels();
/// Where tests put their tensors: HOCKET_TEST_DEVICE, or the CPU.
Device test_device();
/// The whole number in the variable `name`, or `fallback`.
int test_number(const char* name, int fallback);
/// libfabric's, for the channel "rdma": FI_PROVIDER, or else tcp.
std::string test_provider();
/// Whether ranks are put on a host each, by HOCKET_TEST_APART.
bool ranks_are_apart();
/// Within a rank: whether its channel is one of those that promise exact sums.
bool channel_is_native();

inline constexpr const char* test_secret = "long enough for a test";

using RankBody = std::function<void(Communicator&)>;

/// The fixture of tests that run once per channel.
class OnChannel : public testing::TestWithParam<std::string> {
 protected:
  static bool is_native();

  /// Runs `body(rank)` in processes that are set up for the channel, and may call `init()`.
  /// Jobs of more than HOCKET_TEST_MOST_RANKS are left out, as GPUs and their doubles are slow to
  /// share.
  static void spawn(Processes processes, const std::function<void(int)>& body);
  /// Runs `body(world)` on each rank once all have joined, then closes the world.
  static void launch(const Processes& processes, const RankBody& body);
  static void launch(int count, const RankBody& body) { launch({.count = count}, body); }
  /// The same with rank i on host `placement[i]`. `shm` becomes `auto`, which adds TCP to it.
  static void launch_on(const Hosts& hosts, const std::vector<int>& placement,
                        const RankBody& body);
};

/// Runs the tests of a fixture derived from OnChannel, as `Suite.Test/channel`.
#define HOCKET_ON_EACH_CHANNEL(Suite)                                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(test_channels()), \
                           [](const auto& test) { return test.param; })

/// The same for a suite that adds nothing to OnChannel.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type's name.
#define HOCKET_CHANNEL_SUITE(Suite) \
  using Suite = OnChannel;          \
  HOCKET_ON_EACH_CHANNEL(Suite)
// NOLINTEND(bugprone-macro-parentheses)

struct ExpectedError {
  ErrorCode code;
  std::optional<std::vector<int>> ranks{};
  std::vector<std::string> words{};  ///< Each must be in the message.
};

/// Fails the test unless `call` throws such an error. Returns what it threw.
std::optional<Error> expect_error(const ExpectedError& expected, const std::function<void()>& call,
                                  std::source_location where = std::source_location::current());

/// `count` int32 elements on the test device, counting up from `first` by `step`.
Tensor numbers(std::int64_t count, int first, int step = 1);
/// Whether `tensor` holds such numbers, and if not, the first that differs.
testing::AssertionResult counts_from(const Tensor& tensor, int first, int step = 1);

/// Collects what this process writes to stderr, until `finish()`.
class CapturedStderr {
 public:
  CapturedStderr();
  CapturedStderr(const CapturedStderr&) = delete;
  CapturedStderr& operator=(const CapturedStderr&) = delete;
  /// Passes on what nobody asked for, which may explain a failure.
  ~CapturedStderr();

  [[nodiscard]] std::string so_far() const;
  std::string finish();

 private:
  int file_;
  int original_;
};

}  // namespace hocket::test
