#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "gpu/launch_ticket.hpp"
#include "gpu/staged_collective.hpp"

namespace hocket::detail {

/// A group's collectives on the GPU. The first one settles whether the group uses NCCL.
///
/// A call goes to NCCL as soon as it is made, behind the caller's stream, so that the host can run
/// ahead of the GPU. When its turn comes in the engine, the ranks compare it over the host channel,
/// wait for its event, and confirm to each other that none has aborted. What NCCL cannot carry is
/// staged at its turn instead.
class GpuCollectives {
 public:
  explicit GpuCollectives(GpuContext& context) : context_(context) {}

  /// In the order of calls. Both must last until the call has finished or been cancelled.
  void add(Call& call, GpuWork& work);
  /// Gives NCCL whatever it can take now, and says whether there was anything.
  bool launch_ahead();
  /// Lets other groups go ahead of the calls that will now never be launched.
  void cancel();

  // As in CollectiveRunner, for the oldest call.
  void start();
  Progress advance();
  std::vector<int> awaited();

 private:
  enum class Stage {
    trading_cards,
    sharing_id,
    joining,
    arriving,
    comparing,
    in_nccl,
    staging,
    ending
  };
  struct Entry {
    Call* call;
    GpuWork* work;
    bool is_sized;
    std::unique_ptr<LaunchTicket> ticket;  ///< While it may yet be launched.
    bool has_asked_for_memory = false;
    std::optional<Call> for_nccl;
    std::optional<cuda::Event> carried;  ///< Once it is on NCCL's stream.
  };
  /// What one rank tells another of a call whose sizes only they know.
  struct Claim {
    std::uint64_t count = 0;    ///< That it sends there.
    std::uint64_t longest = 0;  ///< Of all its parts.
  };

  [[nodiscard]] const Call& call() const { return *queue_.front().call; }
  [[nodiscard]] GpuWork& work() const { return *queue_.front().work; }
  [[nodiscard]] bool is_for_nccl(const Call& call) const;
  /// Sets `for_nccl`, unless that has to wait for memory.
  void prepare(Entry& entry);

  /// Runs a small collective of our own on the host channel, as part of the present call.
  void start_errand(Stage stage, Verb verb, void* input, void* output, std::size_t bytes);
  Progress advance_stage();
  void choose_route();
  void settle_route();
  void start_comparing();
  /// The longest part on any rank. Empty if a claim does not fit this rank's call.
  std::optional<std::size_t> check_claims();
  void start_carrying(std::size_t longest);

  GpuContext& context_;
  std::deque<Entry> queue_;
  std::size_t launched_ = 0;  ///< How many of the oldest calls are on NCCL's stream.

  bool has_chosen_ = context_.nccl_use == NcclUse::never;
  GpuCard own_card_ = context_.card;
  std::vector<GpuCard> cards_;
  CliqueId clique_id_{};

  Stage stage_ = Stage::arriving;
  Call errand_;
  bool is_on_errand_ = false;
  std::vector<Claim> own_claims_;
  std::vector<Claim> their_claims_;
  std::optional<StagedCollective> staged_;
};

}  // namespace hocket::detail
