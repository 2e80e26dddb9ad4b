// The arithmetic, on vectors of any width. Each op gives the same bits on every processor, up to
// which NaN comes out; the formats settle that when they store.

// Highway includes this once per instruction set, so the guard toggles.
#if defined(HOCKET_KERNELS_OPS) == defined(HWY_TARGET_TOGGLE)
#ifdef HOCKET_KERNELS_OPS
#undef HOCKET_KERNELS_OPS
#else
#define HOCKET_KERNELS_OPS
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace hocket::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr std::size_t lanes_of = hn::MaxLanes(D());

/// Two vectors, or two pairs, that go through the tree side by side.
template <class V>
struct Pair {
  V first;
  V second;
};

template <class V>
inline constexpr bool is_floating = std::is_floating_point_v<hn::TFromV<V>>;
template <class V>
inline constexpr bool is_floating<Pair<V>> = is_floating<V>;

template <class V>
HWY_INLINE V zero_of(std::type_identity<V> /*type*/) {
  return hn::Zero(hn::DFromV<V>());
}

template <class V>
HWY_INLINE Pair<V> zero_of(std::type_identity<Pair<V>> /*type*/) {
  return {zero_of(std::type_identity<V>()), zero_of(std::type_identity<V>())};
}

struct Sum {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Add(a, b);
  }
};

struct Product {
  template <class V, class D = hn::DFromV<V>, class T = hn::TFromD<D>>
  static HWY_INLINE V apply(V a, V b) {
    if constexpr (std::is_integral_v<T> && lanes_of<D> == 1) {
      return hn::Set(D(), static_cast<T>(std::uint64_t{hn::GetLane(a)} * hn::GetLane(b)));
    } else if constexpr (sizeof(T) == 1) {
      // x86 cannot multiply bytes, but the low byte of a 16-bit product is that of the low bytes.
      const hn::Repartition<std::uint16_t, D> d16;
      const auto x = hn::BitCast(d16, a);
      const auto y = hn::BitCast(d16, b);
      const auto odd = hn::ShiftLeft<8>(hn::Mul(hn::ShiftRight<8>(x), hn::ShiftRight<8>(y)));
      return hn::BitCast(D(), hn::Or(odd, hn::And(hn::Mul(x, y), hn::Set(d16, 0xFF))));
    } else if constexpr (HWY_MAJOR == 0 && std::is_same_v<T, std::uint64_t>) {
      // Highway multiplies 64-bit integers only from 1.0.
      const auto times = [](V x, V y) HWY_ATTR {
        const hn::Repartition<std::uint32_t, D> d32;
        return hn::MulEven(hn::BitCast(d32, x), hn::BitCast(d32, y));
      };
      const V cross = hn::Add(times(hn::ShiftRight<32>(a), b), times(a, hn::ShiftRight<32>(b)));
      return hn::Add(times(a, b), hn::ShiftLeft<32>(cross));
    } else {
      return hn::Mul(a, b);
    }
  }
};

struct Minimum {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    if constexpr (is_floating<V>) {
      // The two choices differ only for equal or unordered values. Then their OR makes -0 win over
      // +0 and NaN over anything, in either order, which the processors' own min does not.
      return hn::Or(hn::IfThenElse(hn::Lt(a, b), a, b), hn::IfThenElse(hn::Lt(b, a), b, a));
    } else {
      return hn::Min(a, b);
    }
  }
};

struct Maximum {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    if constexpr (is_floating<V>) {
      return hn::Neg(Minimum::apply(hn::Neg(a), hn::Neg(b)));
    } else {
      return hn::Max(a, b);
    }
  }
};

struct BitAnd {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::And(a, b);
  }
};

struct BitOr {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Or(a, b);
  }
};

struct BitXor {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Xor(a, b);
  }
};

/// On a pair of real and imaginary parts.
struct ComplexProduct {};

template <class Op, class V>
HWY_INLINE V combine(Op /*op*/, V a, V b) {
  return Op::apply(a, b);
}

template <class Op, class V>
HWY_INLINE Pair<V> combine(Op op, Pair<V> a, Pair<V> b) {
  return {combine(op, a.first, b.first), combine(op, a.second, b.second)};
}

template <class V>
HWY_INLINE Pair<V> combine(ComplexProduct /*op*/, Pair<V> a, Pair<V> b) {
  return {hn::Sub(hn::Mul(a.first, b.first), hn::Mul(a.second, b.second)),
          hn::Add(hn::Mul(a.first, b.second), hn::Mul(a.second, b.first))};
}

template <class V>
HWY_INLINE V divided(V value, int divisor) {
  return hn::Div(value, hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(divisor)));
}

template <class V>
HWY_INLINE Pair<V> divided(Pair<V> value, int divisor) {
  return {divided(value.first, divisor), divided(value.second, divisor)};
}

/// Which NaN an operation returns depends on the processor and on the order in which the compiler
/// put the operands, so every NaN is replaced by the same one.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V with_one_nan(V value) {
  if constexpr (std::is_floating_point_v<T>) {
    const V nan = hn::Set(hn::DFromV<V>(), std::numeric_limits<T>::quiet_NaN());
    return hn::IfThenElse(hn::Eq(value, value), value, nan);
  } else {
    return value;
  }
}

}  // namespace hocket::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
