#include "algorithms/cutting.hpp"

#include <algorithm>

#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t cache_line_bytes = 64;

}  // namespace

const Medium& Medium::of(const Topology& topology) {
  if (topology.all_share_memory()) {
    return within_host(topology);
  }
  return topology.has_fabric ? fabric_medium : network_medium;
}

const Medium& Medium::within_host(const Topology& topology) {
  if (topology.all_share_cores) {
    return crowded_medium;
  }
  return topology.all_have_threads ? threaded_medium : memory_medium;
}

bool Cutter::is_small(std::size_t count) const {
  return count * element_size(dtype_) <= medium_.small_message;
}

std::size_t Cutter::largest_piece(std::size_t side_by_side) const {
  return std::clamp(medium_.chunk / side_by_side, medium_.smallest_piece, medium_.largest_piece);
}

Slice Cutter::cut(std::size_t count, std::size_t shards, std::size_t largest_bytes) const {
  // Equal pieces of whole cache lines: a short last chunk would cost a full round for little.
  const std::size_t line = cache_line_bytes / element_size(dtype_);
  const std::size_t largest = largest_bytes / partial_element_size(dtype_, op_) / line * line;
  const std::size_t chunks = std::max<std::size_t>(divide_up(count, shards * largest), 1);
  const std::size_t piece =
      std::max<std::size_t>(divide_up(count, shards * chunks * line), 1) * line;
  return {0, piece, shards * piece, count, count};
}

std::vector<Slice> Cutter::deal(std::size_t count, int shards) const {
  const std::size_t used =
      std::clamp<std::size_t>(count * element_size(dtype_) / medium_.least_per_shard, 1, shards);
  std::vector<Slice> slices(used, cut(count, used, largest_piece(used)));
  for (std::size_t shard = 0; shard < used; ++shard) {
    slices[shard].first = shard * slices[shard].piece;
  }
  return slices;
}

Slice Cutter::stream(std::size_t count, int parts) const {
  // Among several parts every rank both writes and reads, so none idles for a piece.
  return cut(count, 1,
             parts > 1 ? largest_piece(parts) : medium_.stream_piece(count * element_size(dtype_)));
}

Slice Cutter::stream_in_turns(std::size_t count, int lanes) const {
  const std::size_t piece =
      medium_.piece_in_turn(count * element_size(dtype_), lanes) / element_size(dtype_);
  return {0, piece, piece, count, count};
}

std::optional<Slice> Cutter::chain(std::size_t count, int hosts) const {
  constexpr std::size_t pieces_per_relay = 48;
  const std::size_t bytes = count * element_size(dtype_) / (pieces_per_relay * (hosts - 2));
  if (bytes < medium_.least_per_host) {
    return std::nullopt;
  }
  const std::size_t piece =
      std::min({bytes, 2 * medium_.longest_turn, medium_.largest_piece}) / element_size(dtype_);
  return Slice{0, piece, piece, count, count};
}

}  // namespace hocket::detail
