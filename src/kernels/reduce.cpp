// Highway includes this file once per instruction set; the part under HWY_ONCE chooses among them.

// Each set costs seconds of compile time, so only those that servers have are built. NEON is part
// of every 64-bit Arm processor, and SVE's vectors cannot be members of a struct.
// Instrumented loops are slower still to compile, and AVX2 has AVX-512's source.
#if defined(__x86_64__) && defined(HOCKET_IS_SANITIZED)
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SCALAR))
#elif defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SCALAR))
#elif defined(__aarch64__)
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ONLY_STATIC
#else
#define HWY_COMPILE_ONLY_SCALAR
#endif
#define HWY_BROKEN_EMU128 1   // Selects the one-lane fallback with every compiler.
#define HWY_IS_DEBUG_BUILD 0  // Its assertions would need libhwy, and we use only the headers.

#include "kernels/reduce.hpp"

#include "kernels/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/loops-inl.hpp"

namespace hocket::detail::HWY_NAMESPACE {

// A row is in the order of ReduceOp: sum, product, min, max, avg, bit_and, bit_or, bit_xor.
using Row = std::array<ReduceKernel::Loop, reduce_op_count>;
using Bytes = PlainFormats<std::uint8_t>;

// Through max and min, any non-zero byte counts as true.
constexpr ReduceKernel::Loop any_true = reduce<Bytes, Maximum>;
constexpr ReduceKernel::Loop all_true = reduce<Bytes, Minimum>;
constexpr Row boolean_row{any_true, all_true, all_true, any_true,
                          nullptr,  all_true, any_true, reduce<Bytes, BitXor>};

// Wrapping arithmetic is the same for both signs, and bitwise ops for all widths.
template <class T, class Wrapping = PlainFormats<std::make_unsigned_t<T>>>
constexpr Row integer_row{reduce<Wrapping, Sum>,
                          reduce<Wrapping, Product>,
                          reduce<PlainFormats<T>, Minimum>,
                          reduce<PlainFormats<T>, Maximum>,
                          average_integers<T>,
                          reduce<Bytes, BitAnd, sizeof(T)>,
                          reduce<Bytes, BitOr, sizeof(T)>,
                          reduce<Bytes, BitXor, sizeof(T)>};

template <class Family>
constexpr Row float_row{sum_floats<Family, false>, reduce<Family, Product>, reduce<Family, Minimum>,
                        reduce<Family, Maximum>, sum_floats<Family, true>};

template <class T>
constexpr Row complex_row{sum_floats<PlainFormats<T>, false, 2>,
                          reduce<ComplexFormats<T>, ComplexProduct>, nullptr, nullptr,
                          sum_floats<PlainFormats<T>, true, 2>};

/// In the order of DType. The float8 rows stay null.
constexpr InstructionSet instruction_set{
    std::string_view(HWY_STR(HWY_NAMESPACE)).substr(2),  // "N_AVX2" without its prefix.
    {boolean_row, integer_row<std::int8_t>, integer_row<std::int16_t>, integer_row<std::int32_t>,
     integer_row<std::int64_t>, integer_row<std::uint8_t>, integer_row<std::uint16_t>,
     integer_row<std::uint32_t>, integer_row<std::uint64_t>, float_row<Float16Formats>,
     float_row<Bfloat16Formats>, float_row<PlainFormats<float>>, float_row<PlainFormats<double>>,
     complex_row<float>, complex_row<double>}};

#if HWY_TARGET == HWY_AVX3
constexpr InstructionSet with_native_bfloat16 = [] {
  InstructionSet set{"AVX3_BF16", instruction_set.kernels};
  Row& row = set.kernels[static_cast<std::size_t>(DType::bfloat16)];
  row[static_cast<std::size_t>(ReduceOp::sum)] = sum_floats<NativeBfloat16Formats, false>;
  row[static_cast<std::size_t>(ReduceOp::avg)] = sum_floats<NativeBfloat16Formats, true>;
  return set;
}();
#endif

}  // namespace hocket::detail::HWY_NAMESPACE

#if HWY_ONCE
namespace hocket::detail {

namespace {

struct UsableSets {
  std::array<const InstructionSet*, 4> sets{};
  std::size_t count = 0;
};

// Asks the compiler's runtime rather than libhwy, whose loading calibrates a benchmark timer in
// every process.
UsableSets detect_instruction_sets() {
  UsableSets usable;
#ifdef __x86_64__
  __builtin_cpu_init();
#endif
#if HWY_TARGETS & HWY_AVX3 & ~HWY_STATIC_TARGET
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    if (__builtin_cpu_supports("avx512bf16")) {
      usable.sets[usable.count++] = &N_AVX3::with_native_bfloat16;
    }
    usable.sets[usable.count++] = &N_AVX3::instruction_set;
  }
#endif
#if HWY_TARGETS & HWY_AVX2 & ~HWY_STATIC_TARGET
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("fma")) {
    usable.sets[usable.count++] = &N_AVX2::instruction_set;
  }
#endif
  usable.sets[usable.count++] = &HWY_STATIC_DISPATCH(instruction_set);
  return usable;
}

}  // namespace

std::span<const InstructionSet* const> usable_instruction_sets() noexcept {
  static const UsableSets usable = detect_instruction_sets();
  return {usable.sets.data(), usable.count};
}

ReduceKernel find_reduce_kernel(DType dtype, ReduceOp op) noexcept {
  return usable_instruction_sets().front()->find(dtype, op);
}

}  // namespace hocket::detail
#endif
