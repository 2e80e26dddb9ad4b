#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "api/invocation.hpp"
#include "engine/operation.hpp"
#include "tensor/footprint.hpp"

// Arguments that share memory. An input that an output would overwrite goes from a copy, and
// outputs that overlap each other are refused.

namespace hocket::detail {

/// Of one buffer, or of what a `resized` output of one part holds now.
Footprint footprint_of(const Argument& argument);

/// As in `bindings.hpp`.
void visit_overlaps(std::span<const Footprint> buffers,
                    const std::function<bool(std::size_t, std::size_t)>& visit);

/// The positions of two that overlap, the lower first.
std::optional<std::pair<std::size_t, std::size_t>> find_overlap(std::span<const Footprint> outputs);

/// Runs of memory that a call writes while it still reads.
class WrittenRuns {
 public:
  explicit WrittenRuns(std::vector<std::span<std::byte>> runs);
  [[nodiscard]] bool touch(std::span<std::byte> bytes) const;

 private:
  std::vector<std::span<std::byte>> by_address_;
};

/// Memory of the operation's own that will hold what `bytes` does when its turn comes.
std::byte* copy_for(Holdings& holdings, std::span<std::byte> bytes, Device device);

/// For an operation whose transfers have been marshalled from `batch`.
void separate_transfers(std::span<const TransferInvocation> batch, Operation& operation);

}  // namespace hocket::detail
