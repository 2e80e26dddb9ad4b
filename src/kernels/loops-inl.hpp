// The loops. Each reads every operand once and writes the result once, a few vectors at a time.

// Highway includes this once per instruction set, so the guard toggles.
#if defined(HOCKET_KERNELS_LOOPS) == defined(HWY_TARGET_TOGGLE)
#ifdef HOCKET_KERNELS_LOOPS
#undef HOCKET_KERNELS_LOOPS
#else
#define HOCKET_KERNELS_LOOPS
#endif

#include <bit>
#include <span>

#include "kernels/formats-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hocket::detail::HWY_NAMESPACE {

/// The tree over `size` operands, spelled out at compile time. It takes no partial half types.
template <std::size_t size>
struct FixedTree {
  const std::byte* sources[size];  // A copy, since a store to bytes might alias the caller's list.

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

/// The same tree over any operands. It works like a binary counter: each carry joins two subtrees
/// of one size, and those left over are joined from the right.
struct AnyTree {
  const Operand* operands;
  std::size_t size;

  template <class Format, class Op>
  [[nodiscard]] HWY_INLINE typename Format::Value evaluate(std::size_t index) const {
    typename Format::Value waiting[std::bit_width(max_operands - 1)];
    auto* top = waiting;
    for (std::size_t next = 0;; ++next) {
      auto value = Format::load(operands[next], index);
      const bool last = next + 1 == size;
      for (std::size_t carry = next; last ? top != waiting : carry % 2 == 1; carry /= 2) {
        value = combine(Op(), *--top, value);
      }
      if (last) {
        return value;
      }
      *top++ = value;
    }
  }
};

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

template <class Op, class Tree, class... Formats>
HWY_INLINE void sweep_all(Steps<Formats...> /*steps*/, const Tree& tree, Output out,
                          std::size_t count) {
  std::size_t index = 0;
  (sweep<Op, Formats>(tree, out, index, count), ...);
}

template <class Formats, class Op>
HWY_NOINLINE void reduce_any(std::span<const Operand> operands, Output out, std::size_t count) {
  sweep_all<Op>(Formats(), AnyTree{operands.data(), operands.size()}, out, count);
}

template <class Formats, std::size_t... position>
HWY_NOINLINE void sum_fixed(const Operand* operands, Output out, std::size_t count,
                            std::index_sequence<position...> /*positions*/) {
  const FixedTree<sizeof...(position)> tree{{operands[position].data...}};
  sweep_all<Sum>(Formats(), tree, {out.data, false, out.divisor}, count);
}

/// A ReduceKernel. `parts` is how many of the format's elements make one of the caller's.
template <class Formats, class Op, std::size_t parts = 1>
void reduce(std::span<const Operand> operands, std::byte* out, std::size_t count,
            int contributors) {
  reduce_any<Formats, Op>(operands, {out, contributors == unfinished, 1}, count * parts);
}

/// Floating-point `sum` and `avg` carry the gradients, so their usual trees have loops of their
/// own.
template <class Formats, bool average, std::size_t parts = 1>
void sum_floats(std::span<const Operand> operands, std::byte* data, std::size_t count,
                int contributors) {
  const Output out{data, contributors == unfinished, average ? contributors : 1};
  count *= parts;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    bool widened = false;
    if constexpr (hwy::IsSame<Formats, Float16Steps>() || hwy::IsSame<Formats, Bfloat16Steps>()) {
      widened = out.partial;
      for (const Operand& operand : operands) {
        widened |= operand.partial;
      }
    }
    switch (widened ? 0 : operands.size()) {
      case 2:
        return sum_fixed<Formats>(operands.data(), out, count, std::make_index_sequence<2>());
      case 3:
        return sum_fixed<Formats>(operands.data(), out, count, std::make_index_sequence<3>());
      case 4:
        return sum_fixed<Formats>(operands.data(), out, count, std::make_index_sequence<4>());
      case 8:
        return sum_fixed<Formats>(operands.data(), out, count, std::make_index_sequence<8>());
      default:
        break;
    }
  }
  reduce_any<Formats, Sum>(operands, out, count);
}

/// No instruction set here divides vectors of integers, so the division is a second, scalar pass.
template <class T>
void average_integers(std::span<const Operand> operands, std::byte* out, std::size_t count,
                      int contributors) {
  reduce<PlainSteps<std::make_unsigned_t<T>>, Sum>(operands, out, count, contributors);
  using Wide = std::common_type_t<T, int>;
  for (std::size_t index = 0; contributors > 1 && index < count; ++index) {
    T value;
    std::memcpy(&value, out + index * sizeof(T), sizeof(T));
    value = static_cast<T>(value / static_cast<Wide>(contributors));
    std::memcpy(out + index * sizeof(T), &value, sizeof(T));
  }
}

}  // namespace hocket::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
