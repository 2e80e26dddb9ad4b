#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>

#include "call/call.hpp"
#include "hocket/cuda.hpp"

namespace hocket::detail {

/// What the ranks of a clique must all hold in order to find each other.
using CliqueId = std::array<std::byte, 128>;

/// A NCCL communicator, which works on one stream. For one thread at a time, but for `abort`.
///
/// NCCL compares nothing and never times out, so the caller must do both. All members must make
/// their calls in one order.
class Clique {
 public:
  virtual ~Clique() = default;

  /// Whether it gets the results that we promise. The same on all ranks of a call.
  [[nodiscard]] virtual bool can_carry(const Signature& signature) const = 0;

  // NCCL's errors make both of these false at once, but throw `system` only after a while: most are
  // the echo of a failure elsewhere, whose news is on its way.

  /// Whether NCCL has put everything so far on the stream. Only then may more be launched, or an
  /// event be recorded behind it.
  virtual bool is_ready() = 0;
  /// Whether `event` has completed with no error here. Another rank's abort completes it too.
  virtual bool has_reached(const cuda::Event& event) = 0;

  // For both, the stream must be current.

  /// The call must be one that it `can_carry`, with its elements aligned. If the parts of an
  /// all_gather or a reduce_scatter are even, they must lie end to end.
  virtual void launch(const Call& call) = 0;
  virtual void launch(const Transfer& transfer) = 0;

  // One of these must end it. Both block.

  /// Lets the stream's events complete, over whatever data there is. From then on it launches
  /// nothing, and is neither ready nor reaches anything.
  virtual void abort() noexcept = 0;
  /// For when all work has finished.
  virtual void close() noexcept = 0;
};

/// Empty if NCCL can be used. Loads the library on the first call.
std::string why_no_nccl();
/// One member makes it.
CliqueId make_clique_id();
/// Does not wait for the others.
std::unique_ptr<Clique> join_clique(const CliqueId& id, int rank, int size,
                                    const cuda::Stream& stream);

}  // namespace hocket::detail
