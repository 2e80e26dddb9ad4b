#include "algorithms/cutting.hpp"

#include <algorithm>

#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t cache_line_bytes = 64;

struct Medium {
  std::size_t small_message;
  std::size_t least_per_lane;  ///< Below this, a lane costs more in messages than it saves.
  std::size_t chunk;           ///< For all the pieces of one round together.
  std::size_t smallest_piece;
  std::size_t largest_piece;
};

// In memory a chunk and its copy must stay in a core's L2 cache. On a network a piece must be
// worth a system call.
constexpr Medium memory_medium{4 * kib, 1 * kib, 256 * kib, 8 * kib, 64 * kib};
constexpr Medium network_medium{16 * kib, 16 * kib, 1024 * kib, 16 * kib, 256 * kib};

static_assert(network_medium.largest_piece <= max_message_bytes);

const Medium& medium_for(bool shared_memory) {
  return shared_memory ? memory_medium : network_medium;
}

std::size_t divide_up(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

}  // namespace

bool Cutter::is_small(std::size_t count) const {
  return count * element_size(dtype_) <= medium_for(shared_memory_).small_message;
}

std::size_t Cutter::largest_piece(std::size_t side_by_side) const {
  const Medium& medium = medium_for(shared_memory_);
  return std::clamp(medium.chunk / side_by_side, medium.smallest_piece, medium.largest_piece);
}

Slice Cutter::cut(std::size_t count, std::size_t lanes, std::size_t largest_bytes) const {
  // Equal pieces of whole cache lines: a short last chunk would cost a full round for little.
  const std::size_t line = cache_line_bytes / element_size(dtype_);
  const std::size_t largest = largest_bytes / partial_element_size(dtype_) / line * line;
  const std::size_t chunks = std::max<std::size_t>(divide_up(count, lanes * largest), 1);
  const std::size_t piece =
      std::max<std::size_t>(divide_up(count, lanes * chunks * line), 1) * line;
  return {0, piece, lanes * piece, count};
}

std::vector<Slice> Cutter::deal(std::size_t count, int lanes) const {
  const std::size_t used = std::clamp<std::size_t>(
      count * element_size(dtype_) / medium_for(shared_memory_).least_per_lane, 1, lanes);
  std::vector<Slice> slices(used, cut(count, used, largest_piece(used)));
  for (std::size_t lane = 0; lane < used; ++lane) {
    slices[lane].first = lane * slices[lane].piece;
  }
  return slices;
}

Slice Cutter::stream(std::size_t count, int parts) const {
  const std::size_t largest = largest_piece(parts);
  return cut(count, 1,
             shared_memory_ ? std::min(largest, shared_stream_piece(count * element_size(dtype_)))
                            : largest);
}

}  // namespace hocket::detail
