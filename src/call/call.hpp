#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "call/signature.hpp"
#include "hocket/device.hpp"
#include "hocket/request.hpp"

namespace hocket::detail {

/// Contiguous elements.
struct Block {
  std::byte* data = nullptr;
  std::size_t count = 0;
};

/// The input or the output of a collective: one part, or one for each rank.
struct Parts {
  Block first;              ///< The others follow it in memory, unless there is a list.
  std::vector<Block> list;  ///< Every part, if the caller gave a list.

  [[nodiscard]] std::size_t count(int part) const {
    return list.empty() ? first.count : list[part].count;
  }
  [[nodiscard]] std::byte* data(int part, std::size_t element_bytes) const {
    return list.empty() ? first.data + (part * first.count * element_bytes) : list[part].data;
  }
};

/// One collective, with its arguments checked and reduced to contiguous memory. Input and output
/// are apart, or else the one is exactly this rank's part of the other.
struct Call {
  Signature signature;
  Parts input;
  Parts output;
  Device device;

  std::uint64_t sequence = 0;  ///< From 1, in the order in which calls enter the group.
  std::uint64_t digest = 0;    ///< Of this signature and all before it.

  /// The side that has a part for each rank; the output if both have.
  [[nodiscard]] const Parts& per_rank_side() const {
    const bool is_input = signature.verb == Verb::scatter || signature.verb == Verb::reduce_scatter;
    return is_input ? input : output;
  }
};

class Operation;

/// One send or receive.
struct Transfer {
  Signature signature;
  int peer = 0;  ///< `any_source` until such a receive is matched.
  std::byte* data = nullptr;
  Device device;

  Operation* owner = nullptr;
  bool moved = false;  ///< Set by the channel on progress, which puts off the timeout.
  bool finished = false;

  [[nodiscard]] int tag() const { return signature.root; }
  [[nodiscard]] std::size_t bytes() const {
    return signature.count * element_size(signature.dtype);
  }
};

}  // namespace hocket::detail
