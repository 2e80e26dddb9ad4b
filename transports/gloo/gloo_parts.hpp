#pragma once

#include <cstddef>
#include <span>

#include "call/call.hpp"

namespace hocket::detail {

std::span<std::byte> bytes_of_part(const Call& call, const Parts& side, int part);

// What `rank` hands to `peer` and takes from it, in the collectives that have a part for each rank.
// In the others both are empty.
std::span<std::byte> part_sent(const Call& call, int rank, int peer);
std::span<std::byte> part_received(const Call& call, int rank, int peer);

/// Whether this rank's parts are equal, not empty, and lie end to end, as Gloo's gather, scatter,
/// allgather and alltoall need.
bool has_flat_parts(const Call& call, int rank, int size);

}  // namespace hocket::detail
