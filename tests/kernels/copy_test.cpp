#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "kernels/adaptive_copy.hpp"

namespace hocket::detail {
namespace {

/// Copies ranges of random lengths at random offsets, among them all that nearly match in a page.
void check_copies(const auto& copy) {
  constexpr std::size_t page = 4096;
  constexpr std::size_t half = 8 * page;
  std::mt19937 random(7);
  std::vector<std::byte> memory(2 * half);
  std::ranges::generate(memory, [&] { return static_cast<std::byte>(random()); });
  for (std::size_t round = 0; round < 1500; ++round) {
    const std::size_t from = page + (random() % page);
    const std::size_t to =
        half + from + (round % 2 == 0 ? (round / 2 % 160) - 80 : random() % page);
    const std::size_t bytes = random() % (4 * page);
    std::vector<std::byte> expected = memory;
    std::copy_n(&memory[from], bytes, &expected[to]);
    copy(&memory[to], &memory[from], bytes);
    ASSERT_TRUE(std::memcmp(memory.data(), expected.data(), memory.size()) == 0)
        << bytes << " bytes from " << from << " to " << to;
  }
}

TEST(Copies, OfEveryKindWriteTheirRangeAndNothingElse) {
  for (const Stores kind : {Stores::cached, Stores::streaming, Stores::claiming, Stores::string}) {
    check_copies([&](std::byte* to, const std::byte* from, std::size_t bytes) {
      copy_bytes(to, from, bytes, kind);
    });
  }
}

TEST(Copies, StayRightWhileKindsAreOnTrial) {
  for (const auto make : {AdaptiveCopy::to_readers, AdaptiveCopy::to_cache, AdaptiveCopy::from_tray,
                          AdaptiveCopy::to_memory}) {
    AdaptiveCopy copy = make(Crew::none());
    check_copies(std::ref(copy));
  }
}

}  // namespace
}  // namespace hocket::detail
