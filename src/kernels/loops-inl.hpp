// The loops. Each reads every operand once and writes the result once, a few vectors at a time.

// Highway includes this once per instruction set, so the guard toggles.
#if defined(HOCKET_KERNELS_LOOPS) == defined(HWY_TARGET_TOGGLE)
#ifdef HOCKET_KERNELS_LOOPS
#undef HOCKET_KERNELS_LOOPS
#else
#define HOCKET_KERNELS_LOOPS
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "kernels/copy.hpp"
#include "kernels/formats-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hocket::detail::HWY_NAMESPACE {

/// The tree over `size` operands, spelled out at compile time. It takes no partial half types.
template <std::size_t size>
struct FixedTree {
  const std::byte* sources[size];  // A copy, since a store to bytes might alias the caller's list.

  template <std::size_t... position>
  HWY_INLINE FixedTree(const Operand* operands, std::index_sequence<position...> /*positions*/)
      : sources{operands[position].data...} {}

  template <class Format, class Op, std::size_t first = 0, std::size_t length = size>
  [[nodiscard]] HWY_INLINE typename Format::Value evaluate(std::size_t index) const {
    if constexpr (length == 1) {
      return Format::load({sources[first], false}, index);
    } else {
      constexpr std::size_t left = std::bit_floor(length - 1);
      const auto head = evaluate<Format, Op, first, left>(index);
      return combine(Op(), head, evaluate<Format, Op, first + left, length - left>(index));
    }
  }
};

/// The same tree over any operands, as a tree of up to four trees of up to four. Its branches go
/// the same way for every element, and its values stay in registers.
struct AnyTree {
  static_assert(max_operands <= 16);

  const Operand* operands;
  std::size_t size;

  template <class Format, class Op>
  [[nodiscard]] HWY_INLINE typename Format::Value four_from(std::size_t first,
                                                            std::size_t index) const {
    auto left = Format::load(operands[first], index);
    if (first + 1 < size) {
      left = combine(Op(), left, Format::load(operands[first + 1], index));
      if (first + 2 < size) {
        auto right = Format::load(operands[first + 2], index);
        if (first + 3 < size) {
          right = combine(Op(), right, Format::load(operands[first + 3], index));
        }
        left = combine(Op(), left, right);
      }
    }
    return left;
  }

  template <class Format, class Op>
  [[nodiscard]] HWY_INLINE typename Format::Value evaluate(std::size_t index) const {
    auto earlier = zero_of(std::type_identity<typename Format::Value>());
    auto first_eight = earlier;
    for (std::size_t first = 0;; first += 4) {
      auto value = four_from<Format, Op>(first, index);
      if (first % 8 == 4) {
        value = combine(Op(), earlier, value);
      }
      if (first + 4 >= size) {
        return first < 8 ? value : combine(Op(), first_eight, value);
      }
      if (first == 4) {
        first_eight = value;
      }
      earlier = value;
    }
  }
};

template <class Family>
constexpr bool is_half = sizeof(typename Family::Single::T) == 2;

/// Where a result goes, and what happens to it on the way.
struct Output {
  std::byte* data;
  bool partial;
  int divisor;  ///< Of floating-point sums; 0 and 1 leave them alone.
};

template <class Op, class Format, class Tree>
HWY_INLINE void sweep(const Tree& tree, Output out, std::size_t& index, std::size_t count) {
  for (; count - index >= Format::width; index += Format::width) {
    auto value = tree.template evaluate<Format, Op>(index);
    if constexpr (std::is_same_v<Op, Sum> && is_floating<typename Format::Value>) {
      if (HWY_UNLIKELY(out.divisor > 1)) {
        value = divided(value, out.divisor);
      }
    }
    Format::store(value, out.data, index, out.partial);
  }
}

template <class Family, class Op>
HWY_NOINLINE void reduce_any(std::span<const Operand> operands, Output out, std::size_t count) {
  const AnyTree tree{operands.data(), operands.size()};
  std::size_t index = 0;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    sweep<Op, typename Family::Wide>(tree, out, index, count);
  }
  sweep<Op, typename Family::Single>(tree, out, index, count);
}

template <class Family, std::size_t size>
void sum_fixed(const Operand* operands, Output out, std::size_t count) {
  const FixedTree<size> tree(operands, std::make_index_sequence<size>());
  out.partial = false;  // As a constant, it removes the code for partial half types.
  std::size_t index = 0;
  // Longer trees have enough independent work without unrolling.
  using Wide = typename Family::Wide;
  using Unrolled = std::conditional_t<size == 2, Twice<Wide>, Wide>;
  if constexpr (size == 2) {
    if (operands[0].is_rewritten || operands[1].is_rewritten) {
      constexpr std::size_t bytes = sizeof(typename Family::Single::T);
      constexpr std::size_t stride = std::max(64 / bytes, Unrolled::width);
      const std::byte* ahead = tree.sources[operands[0].is_rewritten ? 0 : 1] + claim_distance;
      while (count - index >= stride + (claim_distance / bytes)) {
        for (std::size_t line = 0; line < stride * bytes; line += 64) {
          prepare_to_write(ahead + (index * bytes) + line);
        }
        sweep<Sum, Unrolled>(tree, out, index, index + stride);
      }
    }
  }
  if constexpr (is_half<Family>) {
    // Their arithmetic is so long that the processor would see too few loads ahead by itself.
    constexpr std::size_t per_line = std::max<std::size_t>(32, Unrolled::width);
    while (count - index >= per_line) {
      for (const std::byte* source : tree.sources) {
        __builtin_prefetch(source + (2 * index) + 1024);
      }
      sweep<Sum, Unrolled>(tree, out, index, index + per_line);
    }
  } else {
    sweep<Sum, Unrolled>(tree, out, index, count);
  }
  sweep<Sum, typename Family::Narrow>(tree, out, index, count);
  sweep<Sum, typename Family::Single>(tree, out, index, count);
}

/// A ReduceKernel's loop. `parts` is how many of the formats' elements make one of the caller's.
template <class Family, class Op, std::size_t parts = 1>
void reduce(std::span<const Operand> operands, std::byte* out, std::size_t count,
            int contributors) {
  reduce_any<Family, Op>(operands, {out, contributors == unfinished, 1}, count * parts);
}

/// Whether a call reads or writes half types as float32.
template <class Family>
HWY_INLINE bool is_widened(std::span<const Operand> operands, Output out) {
  bool partial = out.partial;
  for (const Operand& operand : operands) {
    partial |= operand.partial;
  }
  return partial && is_half<Family>;
}

/// Floating-point `sum` and `avg` carry the gradients, so up to eight operands have loops of their
/// own.
template <class Family, bool average, std::size_t parts = 1>
void sum_floats(std::span<const Operand> operands, std::byte* data, std::size_t count,
                int contributors) {
  const Output out{data, contributors == unfinished, average ? contributors : 1};
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    static constexpr std::array loops{
        sum_fixed<Family, 2>, sum_fixed<Family, 3>, sum_fixed<Family, 4>, sum_fixed<Family, 5>,
        sum_fixed<Family, 6>, sum_fixed<Family, 7>, sum_fixed<Family, 8>};
    if (operands.size() - 2 < loops.size() && !is_widened<Family>(operands, out)) {
      loops[operands.size() - 2](operands.data(), out, count * parts);
      return;
    }
  }
  reduce_any<Family, Sum>(operands, out, count * parts);
}

/// No instruction set here divides vectors of integers, so this is left to the compiler.
template <class T>
void average_integers(std::span<const Operand> operands, std::byte* out, std::size_t count,
                      int contributors) {
  using Total = std::conditional_t<(sizeof(T) < 8), std::int64_t, __int128_t>;
  const auto load = []<class Number>(Number number, const std::byte* from, std::size_t index) {
    std::memcpy(&number, from + (index * sizeof number), sizeof number);
    return Total{number};
  };
  for (std::size_t index = 0; index < count; ++index) {
    Total total = 0;
    for (const Operand& operand : operands) {
      total +=
          operand.partial ? load(Total{}, operand.data, index) : load(T{}, operand.data, index);
    }
    if (contributors == unfinished) {
      std::memcpy(out + (index * sizeof total), &total, sizeof total);
    } else {
      const auto mean = static_cast<T>(total / contributors);
      std::memcpy(out + (index * sizeof mean), &mean, sizeof mean);
    }
  }
}

}  // namespace hocket::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
