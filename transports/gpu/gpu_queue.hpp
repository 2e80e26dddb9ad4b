#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "gpu/gpu_work.hpp"
#include "gpu/nccl/nccl.hpp"
#include "gpu/seals.hpp"

namespace hocket::detail {

/// The one stream on which a group's NCCL kernels run. Each holds it until the peers run theirs, so
/// all ranks must launch in one order.
///
/// Collectives have theirs. A message goes between two of them, at a time that both ends agree on
/// (Skeen's algorithm): the later of one proposal from each. A rank launches its earliest message,
/// unless one whose time is still open could come before it.
class GpuQueue {
 public:
  struct Turn {
    std::uint64_t time;
    int sender;
    std::uint32_t offer;

    auto operator<=>(const Turn&) const = default;
  };

  explicit GpuQueue(Device gpu) : stream(gpu) {}

  // Both launch the data behind the caller's stream, and then its seal. That takes several calls,
  // of which the last returns the point after it.
  std::optional<cuda::Event> launch(GpuWork& work, const Call& call, const Seal& seal);
  std::optional<cuda::Event> launch(GpuWork& work, const Transfer& transfer, const Seal& seal,
                                    Clique& carrier);
  [[nodiscard]] bool is_launching() const { return step_ != Step::none; }
  /// Whether a launch has got to that point with no error here. Not to be asked again once it has.
  bool has_reached(const cuda::Event& launched, Clique& carrier);

  const cuda::Stream stream;
  std::shared_ptr<Clique> clique;  ///< Null unless the group's first collective has made one.
  /// By peer, for messages before that, since `clique` takes every rank. Null until the first.
  std::map<int, std::shared_ptr<Clique>> pairs;
  std::shared_ptr<Seals> seals;   ///< Once NCCL is in use.
  std::atomic<int> under_way{0};  ///< Launches that have begun, and not been seen to end.
  std::uint64_t collectives_called = 0;
  std::uint64_t collectives_ended = 0;
  std::uint64_t clock = 0;  ///< The latest time that this rank has proposed or agreed to.
  std::set<Turn> turns;     ///< Of the messages yet to be launched, which hold up collectives.

 private:
  enum class Step { none, data, seal };

  /// Says whether both are on the stream.
  template <class Load>
  bool launch_both(GpuWork& work, Clique& carrier, const Load& data, const Load& word,
                   const Seal& seal);

  Step step_ = Step::none;
};

}  // namespace hocket::detail
