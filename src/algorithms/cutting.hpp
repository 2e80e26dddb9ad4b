#pragma once

#include <bit>
#include <cstddef>
#include <optional>
#include <vector>

#include "algorithms/plan.hpp"
#include "algorithms/topology.hpp"
#include "hocket/dtype.hpp"
#include "hocket/reduce_op.hpp"

namespace hocket::detail {

constexpr std::size_t divide_up(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

/// Every size, in bytes, at which a plan changes shape.
struct Medium {
  static const Medium& of(const Topology& topology);
  static const Medium& within_host(const Topology& topology);

  std::size_t small_message;
  std::size_t least_per_shard;  ///< Below this, a shard costs more in messages than it saves.
  std::size_t chunk;            ///< For all the pieces of one round together.
  std::size_t smallest_piece;
  std::size_t largest_piece;
  std::size_t hand_over;  ///< Passing a piece on takes as long as copying this much.

  // Among three hosts or more.
  std::size_t least_per_host = 0;  ///< Below this, a tree's few messages beat the fewest bytes.
  std::size_t longest_turn = 0;    ///< What a host sends another at once.
  std::size_t longest_flight = 0;  ///< What a host may have to have under way on a long link.

  /// A stream's reader idles for the first piece, and every piece costs a hand-over. The sum is
  /// least at the geometric mean.
  [[nodiscard]] constexpr std::size_t stream_piece(std::size_t total) const {
    const auto exponent = (std::bit_width(total) + std::bit_width(hand_over / 4)) / 2;
    return std::clamp(std::size_t{1} << exponent, smallest_piece, largest_piece);
  }
  /// For one of `lanes` streams from one host to another. Relays wait for a piece, so there are
  /// many. It may travel widened.
  [[nodiscard]] constexpr std::size_t piece_in_turn(std::size_t total, std::size_t lanes) const {
    return std::min({std::max(total / 32, longest_turn / 4),
                     longest_turn / std::min<std::size_t>(lanes, 8), largest_piece,
                     max_message_bytes / 2});
  }
};

// In memory a chunk and its copy must stay in a core's L2 cache, unless handing a piece over costs
// more than that saves. On a network a piece must be worth a system call.
inline constexpr std::size_t kib = 1024;
inline constexpr Medium memory_medium{4 * kib, 1 * kib, 256 * kib, 8 * kib, 128 * kib, 4 * kib};
inline constexpr Medium threaded_medium{4 * kib, 1 * kib, 1024 * kib, 8 * kib, 256 * kib, 16 * kib};
/// A hand-over can cost a switch between processes.
inline constexpr Medium crowded_medium{4 * kib, 32 * kib, 1024 * kib, 8 * kib, 256 * kib, 32 * kib};
inline constexpr Medium network_medium{16 * kib,  16 * kib, 1024 * kib, 16 * kib,  256 * kib,
                                       512 * kib, 2 * kib,  32 * kib,   8192 * kib};
/// A piece that its reader fetches costs three more messages, and often a registration.
inline constexpr Medium fabric_medium{16 * kib,   16 * kib, 2048 * kib, 16 * kib,  512 * kib,
                                      2048 * kib, 2 * kib,  32 * kib,   8192 * kib};
static_assert(fabric_medium.largest_piece <= max_message_bytes);

/// Cuts parts into pieces.
class Cutter {
 public:
  Cutter(const Medium& medium, DType dtype, ReduceOp op)
      : medium_(medium), dtype_(dtype), op_(op) {}

  [[nodiscard]] const Medium& medium() const { return medium_; }

  /// Whether a hop costs more than sending all of `count` elements to several peers.
  [[nodiscard]] bool is_small(std::size_t count) const;

  /// Cuts a part into at most `shards`; into fewer if the pieces would be tiny.
  [[nodiscard]] std::vector<Slice> deal(std::size_t count, int shards) const;

  /// Cuts a part that is one of `parts` in flight together.
  [[nodiscard]] Slice stream(std::size_t count, int parts = 1) const;
  /// Cuts a part that crosses a network in turns, beside `lanes` - 1 from the same host.
  [[nodiscard]] Slice stream_in_turns(std::size_t count, int lanes) const;
  /// Cuts a part that passes along so many hosts, unless its pieces would be tiny.
  [[nodiscard]] std::optional<Slice> chain(std::size_t count, int hosts) const;

 private:
  [[nodiscard]] Slice cut(std::size_t count, std::size_t shards, std::size_t largest_bytes) const;
  [[nodiscard]] std::size_t largest_piece(std::size_t side_by_side) const;

  const Medium& medium_;
  DType dtype_;
  ReduceOp op_;
};

}  // namespace hocket::detail
