#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "kernels/reduce.hpp"

namespace hocket::detail {

inline constexpr std::size_t reduce_op_count = static_cast<std::size_t>(ReduceOp::bit_xor) + 1;

/// Every kernel, compiled for one instruction set. All sets give the same bits.
struct InstructionSet {
  std::string_view name;
  std::array<std::array<ReduceKernel::Loop, reduce_op_count>, dtype_table.size()> kernels;

  [[nodiscard]] ReduceKernel find(DType dtype, ReduceOp op) const noexcept {
    const auto row = static_cast<std::size_t>(dtype);
    const auto column = static_cast<std::size_t>(op);
    return row < kernels.size() && column < reduce_op_count ? kernels[row][column] : nullptr;
  }
};

/// The sets that this machine can run, best first. Never empty.
std::span<const InstructionSet* const> usable_instruction_sets() noexcept;

}  // namespace hocket::detail
