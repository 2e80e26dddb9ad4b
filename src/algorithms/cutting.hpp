#pragma once

#include <cstddef>
#include <vector>

#include "algorithms/plan.hpp"
#include "algorithms/topology.hpp"
#include "hocket/dtype.hpp"

namespace hocket::detail {

/// Cuts parts into pieces. Every size at which a plan changes shape is decided here.
class Cutter {
 public:
  Cutter(const Topology& topology, DType dtype)
      : shared_memory_(topology.all_share_memory()), dtype_(dtype) {}

  /// Whether a hop costs more than sending all of `count` elements to several peers.
  [[nodiscard]] bool is_small(std::size_t count) const;

  /// Deals a part out to at most `lanes` lanes; to fewer if the pieces would be tiny.
  [[nodiscard]] std::vector<Slice> deal(std::size_t count, int lanes) const;

  /// Cuts a part that is one of `parts` in flight together.
  [[nodiscard]] Slice stream(std::size_t count, int parts = 1) const;

 private:
  [[nodiscard]] Slice cut(std::size_t count, std::size_t lanes, std::size_t largest_bytes) const;
  [[nodiscard]] std::size_t largest_piece(std::size_t side_by_side) const;

  bool shared_memory_;
  DType dtype_;
};

/// The piece size in bytes for a one-way stream through shared memory. The reader idles for the
/// first piece and the writer for the last, so a short stream wants short pieces.
constexpr std::size_t shared_stream_piece(std::size_t total_bytes) {
  return std::clamp<std::size_t>(total_bytes / 8, std::size_t{8} << 10U, std::size_t{64} << 10U);
}

}  // namespace hocket::detail
