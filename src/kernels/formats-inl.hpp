// A format moves `width` elements between memory of any alignment and a `Value` in registers:
//
//   static Value load(Operand operand, std::size_t index);
//   static void store(Value value, std::byte* out, std::size_t index, bool partial);

// Highway includes this once per instruction set, so the guard toggles.
#if defined(HOCKET_KERNELS_FORMATS) == defined(HWY_TARGET_TOGGLE)
#ifdef HOCKET_KERNELS_FORMATS
#undef HOCKET_KERNELS_FORMATS
#else
#define HOCKET_KERNELS_FORMATS
#endif

#include <cstring>

#include "kernels/half.hpp"
#include "kernels/ops-inl.hpp"
#include "kernels/reduce.hpp"

HWY_BEFORE_NAMESPACE();
namespace hocket::detail::HWY_NAMESPACE {

/// Elements that are computed on as they are stored.
template <class D>
struct Plain {
  using T = hn::TFromD<D>;
  using Value = hn::Vec<D>;
  static constexpr std::size_t width = lanes_of<D>;

  static HWY_INLINE Value load(Operand operand, std::size_t index) {
    const std::byte* address = operand.data + index * sizeof(T);
    if constexpr (width == 1) {
      T element;
      std::memcpy(&element, address, sizeof(T));
      return hn::Set(D(), element);
    } else {
      const hn::Repartition<std::uint8_t, D> bytes;
      return hn::BitCast(D(), hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(address)));
    }
  }

  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool /*partial*/) {
    std::byte* address = out + index * sizeof(T);
    if constexpr (width == 1) {
      const T element = hn::GetLane(with_one_nan(value));
      std::memcpy(address, &element, sizeof(T));
    } else {
      const hn::Repartition<std::uint8_t, D> bytes;
      hn::StoreU(hn::BitCast(bytes, with_one_nan(value)), bytes,
                 reinterpret_cast<std::uint8_t*>(address));
    }
  }
};

#if HWY_MAJOR > 0 || HWY_MINOR >= 17
using hn::LoadInterleaved2;
using hn::StoreInterleaved2;
#else  // Older versions of Highway lack these, so the compiler is left to find the shuffles.
template <class D, class T, class V>
HWY_INLINE void LoadInterleaved2(D d, const T* from, V& first, V& second) {
  T pairs[lanes_of<D>][2];
  T apart[2][lanes_of<D>];
  std::memcpy(pairs, from, sizeof(pairs));
  for (std::size_t lane = 0; lane < lanes_of<D>; ++lane) {
    apart[0][lane] = pairs[lane][0];
    apart[1][lane] = pairs[lane][1];
  }
  first = hn::LoadU(d, apart[0]);
  second = hn::LoadU(d, apart[1]);
}

template <class V, class D, class T>
HWY_INLINE void StoreInterleaved2(V first, V second, D d, T* to) {
  T pairs[lanes_of<D>][2];
  T apart[2][lanes_of<D>];
  hn::StoreU(first, d, apart[0]);
  hn::StoreU(second, d, apart[1]);
  for (std::size_t lane = 0; lane < lanes_of<D>; ++lane) {
    pairs[lane][0] = apart[0][lane];
    pairs[lane][1] = apart[1][lane];
  }
  std::memcpy(to, pairs, sizeof(pairs));
}
#endif

/// Elements of two numbers, such as complex ones, split into a vector of each.
template <class D>
struct Interleaved {
  using T = hn::TFromD<D>;
  using Value = Pair<hn::Vec<D>>;
  static constexpr std::size_t width = lanes_of<D>;

  static HWY_INLINE Value load(Operand operand, std::size_t index) {
    if constexpr (width == 1) {
      return {Plain<D>::load(operand, 2 * index), Plain<D>::load(operand, 2 * index + 1)};
    } else {
      Value value = zero_of(std::type_identity<Value>());
      LoadInterleaved2(D(), reinterpret_cast<const T*>(operand.data) + 2 * index, value.first,
                       value.second);
      return value;
    }
  }

  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool partial) {
    if constexpr (width == 1) {
      Plain<D>::store(value.first, out, 2 * index, partial);
      Plain<D>::store(value.second, out, 2 * index + 1, partial);
    } else {
      StoreInterleaved2(with_one_nan(value.first), with_one_nan(value.second), D(),
                        reinterpret_cast<T*>(out) + 2 * index);
    }
  }
};

/// One half-precision element, converted by `Bits`.
template <class Bits>
struct SingleHalf {
  using T = std::uint16_t;
  using D = hn::CappedTag<float, 1>;
  using Value = hn::Vec<D>;
  static constexpr std::size_t width = 1;

  static HWY_INLINE Value load(Operand operand, std::size_t index) {
    if (operand.partial) {
      return Plain<D>::load(operand, index);
    }
    std::uint16_t half = 0;
    std::memcpy(&half, operand.data + index * sizeof(half), sizeof(half));
    return hn::Set(D(), Bits::widen(half));
  }

  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool partial) {
    if (partial) {
      Plain<D>::store(value, out, index, partial);
      return;
    }
    const std::uint16_t half = Bits::narrow(hn::GetLane(value));
    std::memcpy(out + index * sizeof(half), &half, sizeof(half));
  }
};

/// float16 through the conversion instructions, which every vector target here has.
template <class D>
struct Float16 {
  using Halves = hn::Rebind<hwy::float16_t, D>;
  using Words = hn::Rebind<std::uint16_t, D>;
  using Value = hn::Vec<D>;
  static constexpr std::size_t width = lanes_of<D>;

  static HWY_INLINE Value load(Operand operand, std::size_t index) {
    return operand.partial
               ? Plain<D>::load(operand, index)
               : hn::PromoteTo(D(), hn::BitCast(Halves(), Plain<Words>::load(operand, index)));
  }

  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool partial) {
    if (partial) {
      Plain<D>::store(value, out, index, partial);
    } else {
      const auto halves = hn::DemoteTo(Halves(), with_one_nan(value));
      Plain<Words>::store(hn::BitCast(Words(), halves), out, index, partial);
    }
  }
};

/// A bfloat16 is the upper half of a float32. So a shift widens the even elements of a vector and a
/// mask the odd ones, and nothing has to move between lanes.
template <class D>
struct Bfloat16 {
  using Couples = hn::RebindToUnsigned<D>;
  using Words = hn::Repartition<std::uint16_t, D>;
  using Value = Pair<hn::Vec<D>>;
  static constexpr std::size_t width = lanes_of<Words>;

  static HWY_INLINE Value load(Operand operand, std::size_t index) {
    if (operand.partial) {
      return Interleaved<D>::load(operand, index / 2);
    }
    const auto couples = hn::BitCast(Couples(), Plain<Words>::load(operand, index));
    return {hn::BitCast(D(), hn::ShiftLeft<16>(couples)),
            hn::BitCast(D(), hn::And(couples, hn::Set(Couples(), 0xFFFF'0000U)))};
  }

  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool partial) {
    if (partial) {
      Interleaved<D>::store(value, out, index / 2, partial);
      return;
    }
    // Gathering the kept and the dropped halves first lets one round of arithmetic serve both.
    const Words words;
    const auto even = hn::BitCast(Couples(), value.first);
    const auto odd = hn::BitCast(Couples(), value.second);
    const auto kept =
        hn::OddEven(hn::BitCast(words, odd), hn::BitCast(words, hn::ShiftRight<16>(even)));
    const auto dropped =
        hn::OddEven(hn::BitCast(words, hn::ShiftLeft<16>(odd)), hn::BitCast(words, even));

    // Round up above 0x8000. An odd `kept` tips a tie over it. The mean keeps the sum's carry.
    const auto magnitude = hn::And(kept, hn::Set(words, 0x7FFF));
    const auto carry =
        hn::ShiftRight<15>(hn::AverageRound(dropped, hn::Or(magnitude, hn::Set(words, 0x7FFE))));

    // Any NaN here is quiet or began as a bfloat16, so its upper half is a NaN too.
    const hn::RebindToSigned<Words> signed_words;
    const auto is_nan =
        hn::Gt(hn::BitCast(signed_words, magnitude), hn::Set(signed_words, Bfloat16Bits::infinity));
    Plain<Words>::store(hn::IfThenElse(hn::RebindMask(words, is_nan),
                                       hn::Set(words, Bfloat16Bits::nan), hn::Add(kept, carry)),
                        out, index, partial);
  }
};

#if HWY_TARGET == HWY_AVX3
/// The same with AVX512-BF16's conversion. That rounds alike, but flushes subnormals and keeps a
/// NaN's payload, so a vector with either goes the other way.
struct NativeBfloat16 : Bfloat16<hn::ScalableTag<float>> {
  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool partial) {
    constexpr int subnormal_or_nan = 0xA1;
    if (HWY_UNLIKELY(
            partial ||
            _kortestz_mask16_u8(_mm512_fpclass_ps_mask(value.first.raw, subnormal_or_nan),
                                _mm512_fpclass_ps_mask(value.second.raw, subnormal_or_nan)) == 0)) {
      Bfloat16::store(value, out, index, partial);
      return;
    }
    __m512i apart;  // The intrinsic would need every caller compiled for that extension.
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(apart) : "v"(value.first.raw), "v"(value.second.raw));
    const __m512i in_turns =
        _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8, 23, 7, 22, 6,
                         21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    _mm512_storeu_si512(out + (2 * index), _mm512_permutexvar_epi16(in_turns, apart));
  }
};
#endif

/// Unrolls a format.
template <class Format>
struct Twice {
  using Value = Pair<typename Format::Value>;
  static constexpr std::size_t width = 2 * Format::width;

  static HWY_INLINE Value load(Operand operand, std::size_t index) {
    return {Format::load(operand, index), Format::load(operand, index + Format::width)};
  }

  static HWY_INLINE void store(Value value, std::byte* out, std::size_t index, bool partial) {
    Format::store(value.first, out, index, partial);
    Format::store(value.second, out, index + Format::width, partial);
  }
};

/// The formats that cover one dtype: two whole vectors, 16 bytes of values, and one element.
template <class WideFormat, class NarrowFormat, class SingleFormat>
struct Formats {
  using Wide = WideFormat;
  using Narrow = NarrowFormat;
  using Single = SingleFormat;
};

template <class T>
using FullTag = hn::ScalableTag<T>;
template <class T>
using NarrowTag = hn::CappedTag<T, 16 / sizeof(T)>;
template <class T>
using SingleTag = hn::CappedTag<T, 1>;

template <class T>
using PlainFormats = Formats<Twice<Plain<FullTag<T>>>, Plain<NarrowTag<T>>, Plain<SingleTag<T>>>;
template <class T>
using ComplexFormats =
    Formats<Interleaved<FullTag<T>>, Interleaved<NarrowTag<T>>, Interleaved<SingleTag<T>>>;
using Float16Formats =
    Formats<Twice<Float16<FullTag<float>>>, Float16<NarrowTag<float>>, SingleHalf<Float16Bits>>;
using Bfloat16Formats =
    Formats<Bfloat16<FullTag<float>>, Bfloat16<NarrowTag<float>>, SingleHalf<Bfloat16Bits>>;
#if HWY_TARGET == HWY_AVX3
using NativeBfloat16Formats =
    Formats<NativeBfloat16, Bfloat16Formats::Narrow, Bfloat16Formats::Single>;
#endif

}  // namespace hocket::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
