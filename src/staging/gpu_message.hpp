#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "staging/pipeline.hpp"

namespace hocket::detail {

/// What this rank's messages with one peer have in common.
struct GpuPair {
  std::uint32_t offers_made = 0;
  std::uint32_t turns_given = 0;  ///< By the lower rank of the two.
  std::uint32_t turns_launched = 0;
  NcclLane* lane = nullptr;
};

/// One send or receive of GPU memory.
///
/// The sender makes an offer on the host channel under the caller's tag, so tags, any-source and
/// order work as they do for CPU memory. The rest uses negative tags, which callers cannot. Small
/// data follows at once, staged. For large data the receiver first answers with the route.
///
/// On NCCL each pair of ranks has a communicator, and the lower rank gives their matched messages
/// turns on it. So both launch the same messages in the same order, and no exchange can deadlock.
class GpuMessage {
 public:
  /// `pairs` is by rank. All must outlive the message.
  GpuMessage(GpuContext& context, std::span<GpuPair> pairs, Transfer& transfer, GpuWork& work);
  GpuMessage(const GpuMessage&) = delete;
  GpuMessage& operator=(const GpuMessage&) = delete;
  ~GpuMessage();

  Progress advance();
  /// Takes back a receive that no offer has matched.
  bool withdraw();
  [[nodiscard]] Transfer& transfer() const { return transfer_; }

 private:
  enum class Stage {
    offering,
    answering,
    ordering,
    launching,
    in_nccl,
    staging,
    ending,
    unpacking
  };
  struct Offer {
    Signature signature;
    std::uint32_t id = 0;
    GpuCard card;
    std::array<std::uint8_t, 3> padding{};
  };
  struct Answer {
    std::uint32_t is_for_nccl = 0;
    std::uint32_t turn = 0;
    CliqueId clique_id{};  ///< With the first turn.
  };
  class Chunks;

  [[nodiscard]] bool is_send() const { return transfer_.signature.verb == Verb::send; }
  [[nodiscard]] bool leads() const { return context_.members.rank() < transfer_.peer; }
  [[nodiscard]] GpuPair& pair() const { return pairs_[transfer_.peer]; }
  [[nodiscard]] bool needs_answer() const;

  /// Both post this rank's side of some bytes on the host channel, one lot at a time.
  void pass_forth(void* data, std::size_t bytes);
  void pass_back(void* data, std::size_t bytes);
  void post(Signature signature, void* data);

  Progress advance_stage();
  bool accept_offer();
  void give_turn();
  void take_route();
  bool launch();
  bool is_due();

  GpuContext& context_;
  std::span<GpuPair> pairs_;
  Transfer& transfer_;
  GpuWork& work_;
  Stage stage_ = Stage::offering;
  Transfer errand_;
  Offer offer_;
  Answer answer_;
  bool is_launching_ = false;
  std::optional<cuda::Event> carried_;
  std::unique_ptr<Chunks> chunks_;
};

}  // namespace hocket::detail
