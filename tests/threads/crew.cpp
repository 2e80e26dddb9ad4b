#include "kernels/crew.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace hocket::test {
namespace {

using detail::Crew;
using Bytes = std::vector<std::byte>;

const std::vector<Bytes>& noise() {
  static const std::vector<Bytes> operands = [] {
    std::minstd_rand random(std::random_device{}());
    std::vector made(3, Bytes(300'000));
    for (Bytes& bytes : made) {
      std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
    }
    return made;
  }();
  return operands;
}

Bytes average_by(Crew& crew, DType dtype, std::size_t count, int contributors) {
  const std::array<detail::Operand, 3> operands{
      {{noise()[0].data(), true}, {noise()[1].data() + 1, false}, {noise()[2].data(), false}}};
  Bytes out(noise()[0].size());
  crew.reduce(detail::find_reduce_kernel(dtype, ReduceOp::avg), dtype, ReduceOp::avg, operands,
              out.data(), count, contributors);
  return out;
}

TEST(Crew, GivesTheSameBitsWithAnyNumberOfThreads) {
  for (const int threads : {2, 3, 7, 100}) {
    Crew crew(threads);
    for (const DType dtype : {DType::int8, DType::bfloat16, DType::float32, DType::complex128}) {
      const std::size_t most =
          (noise()[0].size() - 1) / detail::partial_element_size(dtype, ReduceOp::avg);
      for (const std::size_t count :
           {most, most / 3, 2 * Crew::least_share_bytes / element_size(dtype)}) {
        for (const int contributors : {detail::unfinished, 5}) {
          ASSERT_TRUE(average_by(crew, dtype, count, contributors) ==
                      average_by(Crew::none(), dtype, count, contributors))
              << threads << " threads, " << count << " of " << dtype;
        }
      }
    }
  }
}

TEST(Crew, ServesSeveralCallersAtOnce) {
  Crew crew(3);
  std::vector<std::jthread> callers;
  for (const Bytes& from : noise()) {
    callers.emplace_back([&] {
      for (const detail::Stores stores : {detail::Stores::cached, detail::Stores::streaming}) {
        for (int round = 0; round < 10; ++round) {
          Bytes to(from.size());
          crew.copy(to.data(), from.data(), from.size(), stores);
          ASSERT_TRUE(to == from);
        }
      }
    });
  }
}

TEST(Crew, WakesItsThreadsForWork) {
  static const std::thread::id caller = std::this_thread::get_id();
  static std::atomic<int> shares_of_others = 0;
  const auto wait_for_others = [](std::span<const detail::Operand>, std::byte*, std::size_t, int) {
    shares_of_others += std::this_thread::get_id() != caller ? 1 : 0;
    for (int nap = 0; nap < 20'000 && shares_of_others < 3; ++nap) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  Crew crew(4);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  Bytes out(4 * Crew::least_share_bytes);
  crew.reduce(+wait_for_others, DType::uint8, ReduceOp::sum, {}, out.data(), out.size(), 1);
  EXPECT_EQ(shares_of_others, 3);
}

}  // namespace
}  // namespace hocket::test
