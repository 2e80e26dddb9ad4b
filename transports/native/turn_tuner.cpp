#include "native/turn_tuner.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "algorithms/algorithms.hpp"

namespace hocket::detail {

namespace {

constexpr std::uint64_t turns_per_second = 2000;
constexpr std::uint64_t longest_turn = 2048 * kib;
constexpr std::uint64_t most_calls_between_agreements = 64;

}  // namespace

bool TurnTuner::count(const Call& call) {
  if (!takes_turns(call, topology_, medium_)) {
    return false;
  }
  const std::uint64_t earlier = calls_in_turns_++;
  return earlier > 0 &&
         (std::has_single_bit(earlier) || earlier % most_calls_between_agreements == 0);
}

// The highest rate counts, since some ranks send little.
const Call& TurnTuner::propose(const Call& call, double bytes_per_second) {
  bytes_per_second_ = static_cast<std::uint64_t>(bytes_per_second);
  const Parts rate{{reinterpret_cast<std::byte*>(&bytes_per_second_), 1}};
  agreement_ = {.signature = {1, 0, Verb::all_reduce, DType::uint64, ReduceOp::max},
                .input = rate,
                .output = rate,
                .sequence = call.sequence,
                .digest = call.digest};
  return agreement_;
}

bool TurnTuner::settle() {
  const std::size_t turn =
      std::clamp<std::uint64_t>(std::bit_floor(bytes_per_second_ / turns_per_second),
                                network_medium.longest_turn, longest_turn);
  return std::exchange(medium_.longest_turn, turn) != turn;
}

}  // namespace hocket::detail
