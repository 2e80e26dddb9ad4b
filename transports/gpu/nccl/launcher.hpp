#pragma once

#include <optional>
#include <utility>

#include "call/call.hpp"
#include "gpu/nccl/api.hpp"
#include "hocket/cuda.hpp"

namespace hocket::detail {

using NcclReduction = std::pair<ncclDataType_t, ncclRedOp_t>;

/// NCCL's names for the reduction, unless it lacks it or would get another result than ours.
std::optional<NcclReduction> to_nccl(const Signature& signature);

struct NcclTarget {
  const NcclApi& api;
  ncclComm_t comm;
  int rank;
  int size;
  const cuda::Stream& stream;
};

/// What `issue` leaves out, since it must not call CUDA.
void copy_own_part(const Call& call, int rank, const cuda::Stream& stream);
/// Makes one collective's NCCL calls, as a group. Returns NCCL's first error.
ncclResult_t issue(const NcclTarget& to, const Call& call);

}  // namespace hocket::detail
