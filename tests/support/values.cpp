#include "support/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <span>

namespace hocket::test {

namespace {

constexpr std::int64_t cycle_length = 2039;

bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }
bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }
bool is_signed(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }

/// Bytes per real number, or per element of a dtype that has none.
std::size_t lane_size(DType dtype) { return element_size(dtype) / (is_complex(dtype) ? 2 : 1); }

/// Stored mantissa bits, or 0 for a dtype without floating-point arithmetic.
int mantissa_bits(DType dtype) {
  if (is_half(dtype)) {
    return dtype == DType::float16 ? 10 : 7;
  }
  if (is_complex(dtype) || dtype == DType::float32 || dtype == DType::float64) {
    return lane_size(dtype) == sizeof(float) ? 23 : 52;
  }
  return 0;
}

template <class T>
T load(const std::byte* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

double load_real(DType dtype, const std::byte* data) {
  if (is_half(dtype)) {
    return from_half(dtype, load<std::uint16_t>(data));
  }
  return lane_size(dtype) == sizeof(float) ? load<float>(data) : load<double>(data);
}

/// The low bytes of `bits`, extended to 64 bits as `dtype` says.
std::uint64_t wrapped(DType dtype, std::uint64_t bits) {
  const std::size_t unused = 64 - 8 * element_size(dtype);
  bits <<= unused;
  return is_signed(dtype) ? static_cast<std::int64_t>(bits) >> unused : bits >> unused;
}

std::uint64_t scrambled(std::uint64_t bits) {
  for (int round = 0; round < 2; ++round) {
    bits = (bits ^ (bits >> 31U)) * 0x9E3779B97F4A7C15U + 1;
  }
  return bits ^ (bits >> 29U);
}

std::uint64_t random_lane(DType dtype, std::uint64_t bits, std::size_t index) {
  if (const int mantissa = mantissa_bits(dtype); mantissa > 0) {
    // Either sign, from 0.5 to 2, so that no product over the ranks overflows.
    const std::size_t sign = 8 * lane_size(dtype) - 1;
    const std::uint64_t one_half = (1ULL << (sign - 1)) - (2ULL << mantissa);
    return one_half | (bits & ((2ULL << mantissa) - 1)) | (bits >> 63U << sign);
  }
  // Sparse and dense bits take turns, or AND and OR over many ranks would be constant.
  if (index % 3 == 1) {
    bits &= std::rotl(bits, 21) & std::rotl(bits, 42);
  } else if (index % 3 == 2) {
    bits |= std::rotl(bits, 21) | std::rotl(bits, 42);
  }
  return dtype == DType::boolean ? bits & 1U : bits;
}

std::uint64_t combine_integers(DType dtype, ReduceOp op, std::uint64_t a, std::uint64_t b) {
  const bool less =
      is_signed(dtype) ? static_cast<std::int64_t>(a) < static_cast<std::int64_t>(b) : a < b;
  switch (op) {
    case ReduceOp::avg:
    case ReduceOp::sum:
      return dtype == DType::boolean ? a | b : wrapped(dtype, a + b);
    case ReduceOp::product:
      return wrapped(dtype, a * b);
    case ReduceOp::min:
      return less ? a : b;
    case ReduceOp::max:
      return less ? b : a;
    case ReduceOp::bit_and:
      return a & b;
    case ReduceOp::bit_or:
      return a | b;
    case ReduceOp::bit_xor:
      break;
  }
  return a ^ b;
}

template <class Number>
Number combine_numbers(ReduceOp op, Number a, Number b) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (op == ReduceOp::min || op == ReduceOp::max) {
      return std::isnan(a) || (op == ReduceOp::min ? a < b : a > b) ? a : b;
    }
  }
  return op == ReduceOp::product ? a * b : a + b;
}

template <class T, class Combine>
T tree(std::span<const T> list, const Combine& combine) {
  if (list.size() == 1) {
    return list[0];
  }
  const std::size_t first = std::bit_floor(list.size() - 1);
  return combine(tree(list.first(first), combine), tree(list.subspan(first), combine));
}

/// The ranks' data, by host in order of lowest rank.
using ByHost = std::vector<std::vector<const std::byte*>>;

template <class Read, class Combine, class Finish>
void reduce_elements(const ByHost& hosts, Values& result, const Read& read, const Combine& combine,
                     const Finish& finish) {
  using T = decltype(read(nullptr));
  const std::size_t size = element_size(result.dtype);
  std::vector<T> of_ranks;
  std::vector<T> of_hosts;
  for (std::size_t offset = 0; offset < result.cycle.size(); offset += size) {
    of_hosts.clear();
    for (const auto& host : hosts) {
      of_ranks.clear();
      for (const std::byte* data : host) {
        of_ranks.push_back(read(data + offset));
      }
      of_hosts.push_back(tree<T>(of_ranks, combine));
    }
    const auto element = finish(tree<T>(of_hosts, combine));
    std::memcpy(&result.cycle[offset], &element, std::min(size, sizeof element));
  }
}

template <class Number, class Real = Number>
void reduce_numbers(const ByHost& hosts, Values& result, ReduceOp op, int divisor) {
  reduce_elements(
      hosts, result, load<Number>, [op](Number a, Number b) { return combine_numbers(op, a, b); },
      [divisor](Number total) { return total / static_cast<Real>(divisor); });
}

void reduce_halves(const ByHost& hosts, Values& result, ReduceOp op, int divisor) {
  const DType dtype = result.dtype;
  reduce_elements(
      hosts, result,
      [dtype](const std::byte* data) { return from_half(dtype, load<std::uint16_t>(data)); },
      [op](float a, float b) { return combine_numbers(op, a, b); },
      [=](float total) { return to_half(dtype, total / static_cast<float>(divisor)); });
}

void reduce_integers(const ByHost& hosts, Values& result, ReduceOp op, int divisor) {
  const DType dtype = result.dtype;
  reduce_elements(
      hosts, result,
      [dtype](const std::byte* data) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, data, element_size(dtype));
        bits = wrapped(dtype, bits);
        return is_signed(dtype) ? __int128_t{static_cast<std::int64_t>(bits)} : bits;
      },
      [=](__int128_t a, __int128_t b) -> __int128_t {
        return op == ReduceOp::avg ? a + b : combine_integers(dtype, op, a, b);
      },
      [=](__int128_t total) { return static_cast<std::uint64_t>(total / divisor); });
}

}  // namespace

Values blank_values(DType dtype, std::int64_t count) {
  return {dtype, count, std::vector(std::min(count, cycle_length) * element_size(dtype), filler)};
}

Values random_values(DType dtype, std::int64_t count, std::uint64_t seed, int rank) {
  Values values = blank_values(dtype, count);
  const std::uint64_t stream = scrambled(scrambled(seed) + rank);
  const std::size_t size = lane_size(dtype);
  for (std::size_t lane = 0; lane * size < values.cycle.size(); ++lane) {
    const std::uint64_t bits = random_lane(dtype, scrambled(stream + lane), lane);
    std::memcpy(&values.cycle[lane * size], &bits, size);
  }
  return values;
}

bool can_reduce(DType dtype, ReduceOp op) {
  if (dtype == DType::boolean) {
    return op != ReduceOp::avg;
  }
  const bool arithmetic = op == ReduceOp::sum || op == ReduceOp::product || op == ReduceOp::avg;
  const bool ordering = op == ReduceOp::min || op == ReduceOp::max;
  return is_integer(dtype) ||
         (mantissa_bits(dtype) > 0 && (arithmetic || (ordering && !is_complex(dtype))));
}

Values reduce_serially(const std::vector<Values>& ranks, ReduceOp op,
                       const std::vector<int>& hosts) {
  std::vector<int> labels;
  ByHost by_host;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const int label = hosts.empty() ? 0 : hosts.at(rank);
    const auto host = std::ranges::find(labels, label) - labels.begin();
    if (host == std::ssize(labels)) {
      labels.push_back(label);
      by_host.emplace_back();
    }
    by_host[host].push_back(ranks[rank].cycle.data());
  }

  Values result = ranks.front();
  const int divisor = op == ReduceOp::avg ? static_cast<int>(ranks.size()) : 1;
  if (is_half(result.dtype)) {
    reduce_halves(by_host, result, op, divisor);
  } else if (result.dtype == DType::float32) {
    reduce_numbers<float>(by_host, result, op, divisor);
  } else if (result.dtype == DType::float64) {
    reduce_numbers<double>(by_host, result, op, divisor);
  } else if (result.dtype == DType::complex64) {
    reduce_numbers<std::complex<float>, float>(by_host, result, op, divisor);
  } else if (result.dtype == DType::complex128) {
    reduce_numbers<std::complex<double>, double>(by_host, result, op, divisor);
  } else {
    reduce_integers(by_host, result, op, divisor);
  }
  return result;
}

bool is_close(DType dtype, const std::byte* a, const std::byte* b, int roundings) {
  const int mantissa = mantissa_bits(dtype);
  const std::size_t size = element_size(dtype);
  if (mantissa == 0) {
    return std::memcmp(a, b, size) == 0;
  }
  const std::size_t lane = lane_size(dtype);
  // A sum's error goes with the size of its terms, and a product's with that of the result.
  const double scale = 2.0 * roundings + std::abs(load_real(dtype, b)) +
                       (lane < size ? std::abs(load_real(dtype, b + lane)) : 0.0);
  const double tolerance = std::ldexp(roundings * scale, -mantissa);
  for (std::size_t offset = 0; offset < size; offset += lane) {
    const double x = load_real(dtype, a + offset);
    const double y = load_real(dtype, b + offset);
    const bool near = std::isfinite(y) && std::abs(x - y) < tolerance;
    if (!near && !(std::isnan(x) && std::isnan(y)) &&
        std::memcmp(a + offset, b + offset, lane) != 0) {
      return false;
    }
  }
  return true;
}

float from_half(DType dtype, std::uint16_t bits) {
  const std::uint32_t wide = bits;
  if (dtype == DType::bfloat16) {
    return std::bit_cast<float>(wide << 16U);
  }
  const std::uint32_t shifted = (wide & 0x8000U) << 16U | (wide & 0x7FFFU) << 13U;
  const bool finite = (wide & 0x7C00U) != 0x7C00U;
  return finite ? std::bit_cast<float>(shifted) * 0x1p112F
                : std::bit_cast<float>(shifted | 0x7F800000U);
}

std::uint16_t to_half(DType dtype, float value) {
  const int mantissa = mantissa_bits(dtype);
  const int lowest_exponent = dtype == DType::float16 ? -14 : -126;
  const int infinity = 0x7FFF >> mantissa << mantissa;
  int magnitude = std::isnan(value) ? 0x7FFF : infinity;
  if (std::isfinite(value)) {
    const int exponent = std::max(std::ilogb(value), lowest_exponent);
    const auto steps =
        static_cast<int>(std::rint(std::ldexp(std::abs(value), mantissa - exponent)));
    magnitude = std::min(((exponent - lowest_exponent) << mantissa) + steps, infinity);
  }
  return static_cast<std::uint16_t>(magnitude | (std::signbit(value) ? 0x8000 : 0));
}

}  // namespace hocket::test
