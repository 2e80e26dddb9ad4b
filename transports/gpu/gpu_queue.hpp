#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include "gpu/gpu_work.hpp"
#include "gpu/nccl/nccl.hpp"

namespace hocket::detail {

/// The one stream on which a group's NCCL kernels run. Each holds it until the peers run theirs, so
/// all ranks must launch in one order.
///
/// Collectives have theirs. A message goes between two of them, at a time that both ends agree on
/// (Skeen's algorithm): the later of one proposal from each. A rank launches its earliest message,
/// unless one whose time is still open could come before it.
struct GpuQueue {
  struct Turn {
    std::uint64_t time;
    int sender;
    std::uint32_t offer;

    auto operator<=>(const Turn&) const = default;
  };

  /// Launches one collective or message, over several calls. The last returns the point after it.
  /// `choose` runs once, with the stream current and behind the caller's, and says which.
  std::optional<cuda::Event> launch(GpuWork& work, const auto& choose) {
    if (!is_launching && clique->is_ready()) {
      stream.wait(work.called());
      const cuda::StreamGuard guard(stream);
      is_launching = true;
      clique->launch(choose());
    }
    if (!is_launching || !clique->is_ready()) {
      return std::nullopt;
    }
    is_launching = false;
    return work.note_launch(stream);
  }

  const cuda::Stream stream;
  std::shared_ptr<Clique> clique;  ///< Null unless the group's first collective has made one.
  bool is_launching = false;
  std::uint64_t collectives_called = 0;
  std::uint64_t collectives_ended = 0;
  std::uint64_t messages_too_early = 0;  ///< Staged only because they came before any collective.
  std::uint64_t clock = 0;  ///< The latest time that this rank has proposed or agreed to.
  std::set<Turn> turns;     ///< Of the messages yet to be launched, which hold up collectives.
};

}  // namespace hocket::detail
