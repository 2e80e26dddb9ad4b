#pragma once

#include <cstdint>

#include "call/call.hpp"
#include "cuda/seal_step.hpp"
#include "hocket/cuda.hpp"

namespace hocket::detail {

/// One word that follows a call's data through NCCL.
struct Seal {
  std::uint64_t stamp;     ///< What this rank puts in.
  std::uint64_t expected;  ///< What comes out if all is well.
};

/// The stamps of all ranks add up to what each expects only if their calls match.
Seal seal_of(const Call& call, int rank, int size);

/// Lets the GPU tell by itself whether a call's result is whole.
///
/// A stream that waits for a call runs on before the host knows how it went, and an abort on any
/// rank ends NCCL's kernels as if they had finished. So once its kernel has ended, each rank stamps
/// a word, with zero if it has aborted, and the words go the way that the data went.
///
/// Dropping it waits for the GPU.
class Seals {
 public:
  explicit Seals(Device gpu);

  /// On the GPU, for NCCL to carry between `stamp` and `inspect`.
  [[nodiscard]] Block word() const { return {static_cast<std::byte*>(word_.data_ptr()), 1}; }
  void stamp(const Seal& seal, const cuda::Stream& stream);
  /// Returns the seal's number.
  std::uint64_t inspect(const Seal& seal, const cuda::Stream& stream);
  /// Stops the GPU for good at this point of `stream`, if that seal or an earlier one is broken.
  /// The stream must be waiting for the inspection.
  void guard(std::uint64_t number, const cuda::Stream& stream);

  // For any thread, since neither calls CUDA.
  /// Must come before an abort.
  void break_the_rest() { board_->is_aborted.set(1); }
  [[nodiscard]] bool has_trapped() const { return board_->has_trapped.get() != 0; }

 private:
  void queue(SealStep::Kind kind, std::uint64_t number, std::uint64_t value,
             const cuda::Stream& stream);

  Tensor word_;
  Tensor pinned_;
  SealBoard* board_ = nullptr;
  std::uint64_t inspected_ = 0;
};

}  // namespace hocket::detail
