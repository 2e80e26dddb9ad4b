#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "call/call.hpp"
#include "hocket/cuda.hpp"
#include "nccl/api.hpp"

namespace hocket::detail {

using NcclReduction = std::pair<ncclDataType_t, ncclRedOp_t>;

/// NCCL's names for the reduction, unless it lacks it or would get another result than ours.
std::optional<NcclReduction> to_nccl(const Signature& signature);

/// Puts one collective into NCCL's terms.
class Launcher {
 public:
  struct Target {
    const NcclApi& api;
    ncclComm_t comm;
    int rank;
    int size;
    const cuda::Stream& stream;
  };

  Launcher(const Target& target, const Call& call);

  /// Makes the calls as one group, which is closed whatever happens. Returns NCCL's first error.
  ncclResult_t issue();
  /// What remains to be queued once NCCL has put the group on the stream. May be empty.
  std::function<void()> take_sequel() { return std::move(sequel_); }

 private:
  void issue_calls();
  void reduce_scatter();
  void all_gather();
  void exchange();
  [[nodiscard]] bool is_uneven() const { return (call_.signature.traits & trait::uneven) != 0; }
  [[nodiscard]] Tensor bytes_of(const Parts& parts, int part) const;
  /// Device memory with room for a part of each rank, kept until the sequel has run.
  Tensor make_scratch();
  void note(ncclResult_t result);

  Target to_;
  const Call& call_;
  std::size_t element_bytes_;
  ncclResult_t first_error_ = ncclSuccess;
  std::function<void()> sequel_;
};

}  // namespace hocket::detail
