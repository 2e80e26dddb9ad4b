#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "gpu/pipeline.hpp"

namespace hocket::detail {

/// One send or receive of GPU memory.
///
/// The sender makes an offer on the host channel under the caller's tag, so tags, any-source and
/// order work as they do for CPU memory. The rest uses negative tags, which callers cannot. Small
/// data follows at once, staged. For large data the receiver first answers with the route.
///
/// On NCCL's one stream, a message that had to wait would hold up others that it may depend on. So
/// it takes its turn only when both ends' streams have reached it, and both have ended the same
/// collectives. Before the group's first, the two ends start a NCCL communicator of their own.
class GpuMessage {
 public:
  /// Both must outlive the message. `number` counts the group's messages on this rank.
  GpuMessage(GpuContext& context, Transfer& transfer, std::uint32_t number);
  GpuMessage(const GpuMessage&) = delete;
  GpuMessage& operator=(const GpuMessage&) = delete;
  ~GpuMessage();

  Progress advance();
  /// Takes it back, if it is `receive` and no offer has matched it.
  bool withdraw(const Transfer& receive);
  [[nodiscard]] Transfer& transfer() const { return transfer_; }

 private:
  enum class Stage {
    offering,
    arriving,
    answering,
    agreeing,
    pairing,
    on_queue,
    confirming,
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
    std::uint64_t time = 0;  ///< On the GpuQueue, or zero for staging.
    std::uint64_t collectives_before = 0;
  };
  class Chunks;

  [[nodiscard]] bool is_send() const { return transfer_.signature.verb == Verb::send; }
  [[nodiscard]] bool needs_answer() const;

  /// Both post this rank's side of some bytes on the host channel, one lot at a time.
  void pass_forth(void* data, std::size_t bytes);
  void pass_back(void* data, std::size_t bytes);
  void post(Signature signature, void* data);

  Progress advance_stage();
  bool accept_offer();
  /// False while it is worth waiting for the pending collectives.
  bool propose();
  /// Holds the answer's time on the queue, in place of any earlier proposal.
  void take_turn();
  Progress start_staging();
  [[nodiscard]] bool goes_by_pair() const { return answer_.collectives_before == 0; }
  /// Whether this rank has, or now keeps, a place for a clique with the peer.
  bool has_room_for_pair();
  void start_pairing();
  Progress advance_on_queue();
  bool is_due();

  GpuContext& context_;
  Transfer& transfer_;
  GpuWork& work_;
  Stage stage_ = Stage::offering;
  Transfer errand_;
  Offer offer_;
  Answer answer_;
  CliqueId pair_id_{};
  std::optional<TimePoint> held_up_since_;
  std::optional<GpuQueue::Turn> turn_;
  std::optional<cuda::Event> carried_;
  std::unique_ptr<Chunks> chunks_;
};

}  // namespace hocket::detail
