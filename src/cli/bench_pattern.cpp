#include "cli/bench_pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace hocket::cli {

namespace {

/// Prime, so that no block that lands in the wrong place looks right.
constexpr std::size_t pattern_period = 1021;

unsigned scramble(int rank, std::size_t index) {
  const std::uint64_t seed = (rank * pattern_period * 16) + index + 1;
  return (seed * seed * 0x9E3779B97F4A7C15U) >> 40U;
}

/// Bytes in the dtype's real part if that is floating-point, otherwise zero.
std::size_t float_width(DType dtype) {
  if (dtype == DType::complex64 || dtype == DType::complex128) {
    return element_size(dtype) / 2;
  }
  return dtype >= DType::float16 && dtype <= DType::float64 ? element_size(dtype) : 0;
}

/// The little-endian bits of a small number that is not negative, rounded towards zero.
std::uint64_t bits_of(double number, DType dtype) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(number));
  switch (float_width(dtype)) {
    case 8:
      return std::bit_cast<std::uint64_t>(number);
    case 4:
      return single;
    case 2:
      // Scaling by the difference of the exponents' biases lines float32's fields up with
      // float16's.
      return dtype == DType::bfloat16
                 ? single >> 16U
                 : std::bit_cast<std::uint32_t>(std::ldexp(static_cast<float>(number), -112)) >>
                       13U;
    default:
      return static_cast<std::uint64_t>(dtype == DType::boolean ? std::min(number, 1.0) : number);
  }
}

unsigned contribution(DType dtype, ReduceOp op, int rank, int ranks, std::size_t index) {
  const unsigned random = scramble(rank, index);
  // Only six ranks add to each element, which keeps every result below 128.
  const bool takes_part = (rank + index) % ranks < 6;
  if (dtype == DType::boolean) {
    return random % 2;
  }
  if (op == ReduceOp::product) {
    return takes_part ? 1 + (random % 2) : 1;
  }
  if (op == ReduceOp::sum || op == ReduceOp::avg) {
    return takes_part ? random % 22 : 0;
  }
  return random % 128;
}

unsigned combine(unsigned left, unsigned right, ReduceOp op) {
  switch (op) {
    case ReduceOp::product:
      return left * right;
    case ReduceOp::min:
      return std::min(left, right);
    case ReduceOp::max:
      return std::max(left, right);
    case ReduceOp::bit_and:
      return left & right;
    case ReduceOp::bit_or:
      return left | right;
    case ReduceOp::bit_xor:
      return left ^ right;
    default:
      return left + right;
  }
}

}  // namespace

Pattern::Pattern(DType dtype, const std::function<double(std::size_t)>& number_at)
    : dtype_(dtype), period_(pattern_period * element_size(dtype)) {
  const std::size_t width = element_size(dtype);
  for (std::size_t index = 0; index < pattern_period; ++index) {
    const std::uint64_t bits = bits_of(number_at(index), dtype);
    std::memcpy(&period_[index * width], &bits, std::min(width, sizeof bits));
  }
}

Pattern Pattern::to_move(DType dtype, int rank) {
  Pattern pattern(dtype, [](std::size_t) { return 0; });
  for (std::size_t index = 0; index < pattern.period_.size(); ++index) {
    pattern.period_[index] =
        static_cast<std::byte>(scramble(rank, index) % (dtype == DType::boolean ? 2 : 256));
  }
  return pattern;
}

Pattern Pattern::to_reduce(DType dtype, ReduceOp op, int rank, int ranks) {
  return {dtype, [&](std::size_t index) { return contribution(dtype, op, rank, ranks, index); }};
}

Pattern Pattern::reduced(DType dtype, ReduceOp op, int ranks) {
  Pattern pattern(dtype, [&](std::size_t index) {
    unsigned result = contribution(dtype, op, 0, ranks, index);
    for (int rank = 1; rank < ranks; ++rank) {
      result = combine(result, contribution(dtype, op, rank, ranks, index), op);
    }
    return static_cast<double>(result) / (op == ReduceOp::avg ? ranks : 1);
  });
  pattern.is_rounded_ = op == ReduceOp::avg && float_width(dtype) > 0;
  return pattern;
}

void Pattern::fill(const Tensor& tensor) const {
  auto* bytes = static_cast<std::byte*>(tensor.data_ptr());
  for (std::size_t done = 0; done < tensor.nbytes(); done += period_.size()) {
    std::memcpy(bytes + done, period_.data(), std::min(period_.size(), tensor.nbytes() - done));
  }
}

std::int64_t Pattern::count_wrong(const Tensor& tensor, std::int64_t start) const {
  const std::size_t width = element_size(dtype_);
  const auto* found = static_cast<const std::byte*>(tensor.data_ptr());
  std::size_t phase = start * width % period_.size();
  std::int64_t wrong = 0;
  for (std::size_t left = tensor.nbytes(); left > 0; phase = 0) {
    const std::size_t length = std::min(left, period_.size() - phase);
    if (std::memcmp(found, &period_[phase], length) != 0) {
      for (std::size_t offset = 0; offset < length; offset += width) {
        wrong += is_near(found + offset, &period_[phase + offset]) ? 0 : 1;
      }
    }
    found += length;
    left -= length;
  }
  return wrong;
}

bool Pattern::is_near(const std::byte* found, const std::byte* expected) const {
  // Neighbouring positive floats have neighbouring bits.
  const std::size_t inexact = is_rounded_ ? float_width(dtype_) : 0;
  std::uint64_t found_bits = 0;
  std::uint64_t expected_bits = 0;
  std::memcpy(&found_bits, found, inexact);
  std::memcpy(&expected_bits, expected, inexact);
  return std::max(found_bits, expected_bits) - std::min(found_bits, expected_bits) <= 1 &&
         std::memcmp(found + inexact, expected + inexact, element_size(dtype_) - inexact) == 0;
}

}  // namespace hocket::cli
