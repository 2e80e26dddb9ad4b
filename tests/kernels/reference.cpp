#include "kernels/reference.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <random>

namespace hocket::test {

namespace {

bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }
bool is_signed_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }

/// An IEEE format, decoded and encoded by arithmetic on doubles rather than by moving bits.
struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] std::size_t bytes() const { return (1 + exponent_bits + fraction_bits) / 8; }
  [[nodiscard]] int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  [[nodiscard]] std::uint64_t unit() const { return std::uint64_t{1} << fraction_bits; }
  [[nodiscard]] std::uint64_t sign() const { return unit() << exponent_bits; }
  [[nodiscard]] std::uint64_t infinity() const { return sign() - unit(); }

  [[nodiscard]] double decode(std::uint64_t bits) const {
    const std::uint64_t magnitude = bits % sign();
    const auto field = static_cast<int>(magnitude / unit());
    const auto significand = static_cast<double>(magnitude % unit() + (field > 0 ? unit() : 0));
    double value =
        std::ldexp(significand, least_exponent() + std::max(field - 1, 0) - fraction_bits);
    if (magnitude >= infinity()) {
      value = magnitude == infinity() ? HUGE_VAL : std::nan("");
    }
    return bits >= sign() ? -value : value;
  }

  [[nodiscard]] std::uint64_t encode(double value) const {
    if (std::isnan(value)) {
      return infinity() + unit() / 2;
    }
    std::uint64_t bits = infinity();
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), least_exponent());
      const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
      bits = std::min(bits, static_cast<std::uint64_t>(exponent - least_exponent()) * unit() +
                                static_cast<std::uint64_t>(steps));
    }
    return bits + (std::signbit(value) ? sign() : 0);
  }
};

FloatFormat format_of(DType dtype) {
  if (is_half(dtype)) {
    return dtype == DType::float16 ? FloatFormat{5, 10} : FloatFormat{8, 7};
  }
  return dtype == DType::float32 || dtype == DType::complex64 ? FloatFormat{8, 23}
                                                              : FloatFormat{11, 52};
}

std::uint64_t read_word(const Bytes& row, std::size_t index, std::size_t size) {
  std::uint64_t word = 0;
  std::memcpy(&word, &row[index * size], size);
  return word;
}

void append_word(Bytes& row, std::uint64_t word, std::size_t size) {
  row.resize(row.size() + size);
  std::memcpy(&row[row.size() - size], &word, size);
}

std::int64_t sign_extended(std::uint64_t word, std::size_t size) {
  return static_cast<std::int64_t>(word << (64 - 8 * size)) >> (64 - 8 * size);
}

std::uint64_t combine_integers(DType dtype, ReduceOp op, std::uint64_t a, std::uint64_t b) {
  const std::size_t size = element_size(dtype);
  const bool less =
      is_signed_integer(dtype) ? sign_extended(a, size) < sign_extended(b, size) : a < b;
  switch (op) {
    case ReduceOp::product:
      return a * b;
    case ReduceOp::min:
      return less ? a : b;
    case ReduceOp::max:
      return less ? b : a;
    case ReduceOp::bit_and:
      return a & b;
    case ReduceOp::bit_or:
      return a | b;
    case ReduceOp::bit_xor:
      return a ^ b;
    default:
      return dtype == DType::boolean ? a | b : a + b;
  }
}

Bytes reduce_integers(DType dtype, ReduceOp op, std::span<const Bytes> rows) {
  const std::size_t size = element_size(dtype);
  Bytes result;
  for (std::size_t index = 0; index < rows[0].size() / size; ++index) {
    std::uint64_t word = read_word(rows[0], index, size);
    for (const Bytes& row : rows.subspan(1)) {
      word = combine_integers(dtype, op, word, read_word(row, index, size));
    }
    if (op == ReduceOp::avg) {
      __int128_t total = 0;
      for (const Bytes& row : rows) {
        const std::uint64_t each = read_word(row, index, size);
        total += is_signed_integer(dtype) ? __int128_t{sign_extended(each, size)} : each;
      }
      word = static_cast<std::uint64_t>(total / std::ssize(rows));
    }
    append_word(result, word, size);
  }
  return result;
}

template <class Real>
std::complex<Real> float_tree(DType dtype, ReduceOp op, std::span<const std::complex<Real>> list) {
  if (list.size() == 1) {
    return list[0];
  }
  std::size_t power = 1;
  while (2 * power < list.size()) {
    power *= 2;
  }
  const std::complex<Real> x = float_tree(dtype, op, list.first(power));
  const std::complex<Real> y = float_tree(dtype, op, list.subspan(power));
  const Real a = x.real();
  const Real b = y.real();
  if (op == ReduceOp::sum || op == ReduceOp::avg) {
    return x + y;
  }
  if (op == ReduceOp::product) {
    return {is_complex(dtype) ? a * b - x.imag() * y.imag() : a * b, a * y.imag() + x.imag() * b};
  }
  if (std::isnan(a) || std::isnan(b)) {
    return std::numeric_limits<Real>::quiet_NaN();
  }
  const bool less = a < b || (a == b && std::signbit(a));
  return less == (op == ReduceOp::min) ? a : b;
}

/// Real numbers travel as complex ones whose imaginary part is ignored.
template <class Real>
Bytes reduce_floats(DType dtype, ReduceOp op, std::span<const Bytes> rows) {
  const FloatFormat format = format_of(dtype);
  const std::size_t size = format.bytes();
  const std::size_t parts = is_complex(dtype) ? 2 : 1;
  const auto divisor = static_cast<Real>(op == ReduceOp::avg ? rows.size() : 1);
  Bytes result;
  std::vector<std::complex<Real>> list;
  for (std::size_t index = 0; index < rows[0].size() / size; index += parts) {
    list.clear();
    for (const Bytes& row : rows) {
      list.emplace_back(static_cast<Real>(format.decode(read_word(row, index, size))),
                        static_cast<Real>(format.decode(read_word(row, index + parts - 1, size))));
    }
    const std::complex<Real> total = float_tree<Real>(dtype, op, list);
    append_word(result, format.encode(total.real() / divisor), size);
    if (parts == 2) {
      append_word(result, format.encode(total.imag() / divisor), size);
    }
  }
  return result;
}

std::uint64_t awkward_float(FloatFormat format, std::mt19937_64& random, bool special) {
  const std::uint64_t sign = random() % 2 * format.sign();
  const std::uint64_t fraction = random() % format.unit();
  if (!special) {
    return sign + format.encode(std::ldexp(1.0, static_cast<int>(random() % 6) - 3)) + fraction;
  }
  const std::array<std::uint64_t, 8> choices{0,
                                             0,
                                             0,
                                             fraction,
                                             format.infinity() - 1,
                                             format.infinity(),
                                             format.infinity() + fraction,
                                             random() % format.sign()};
  return sign + choices[random() % choices.size()];
}

}  // namespace

bool reference_supports(DType dtype, ReduceOp op) {
  if (dtype == DType::boolean) {
    return op != ReduceOp::avg;
  }
  if (is_complex(dtype)) {
    return op == ReduceOp::sum || op == ReduceOp::product || op == ReduceOp::avg;
  }
  return dtype <= DType::uint64 || (dtype <= DType::float64 && op <= ReduceOp::avg);
}

Bytes reference_reduce(DType dtype, ReduceOp op, std::span<const Bytes> rows) {
  if (dtype <= DType::uint64) {
    return reduce_integers(dtype, op, rows);
  }
  return format_of(dtype).bytes() == 8 ? reduce_floats<double>(dtype, op, rows)
                                       : reduce_floats<float>(dtype, op, rows);
}

Bytes awkward_values(DType dtype, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes row;
  for (std::size_t index = 0; index < count * (is_complex(dtype) ? 2 : 1); ++index) {
    if (dtype <= DType::uint64) {
      // Mostly odd, so that long products do not all wrap to zero.
      const std::uint64_t word = random() | (index % 4 == 0 ? 0 : 1);
      append_word(row, dtype == DType::boolean ? word >> 63U : word, element_size(dtype));
    } else {
      // Special values share positions, so that they meet each other and leave other sums finite.
      const FloatFormat format = format_of(dtype);
      append_word(row, awkward_float(format, random, index % 3 == 1), format.bytes());
    }
  }
  return row;
}

Bytes repeated(DType dtype, double value, std::size_t count) {
  Bytes row;
  for (std::size_t index = 0; index < count; ++index) {
    append_word(row, format_of(dtype).encode(value), element_size(dtype));
  }
  return row;
}

}  // namespace hocket::test
