#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/futex_event.hpp"
#include "mesh/messages.hpp"
#include "native/link.hpp"
#include "native/rdma/rdma_receiver.hpp"
#include "native/rdma/rdma_sender.hpp"

namespace hocket::detail {

/// A link over the process's Fabric. A short payload travels in a numbered parcel. A long one is
/// lent, and the peer reads it, so no peer ever has the right to write here.
///
/// The two ends exchange notes over the mesh: at first, when an endpoint has been replaced, and
/// whenever one has waited in vain. Each then repeats what the other lacks.
class RdmaLink final : public Link, private Fabric::Client {
 public:
  /// `tell_peer` is called from any thread. `pins` is null for tagged messages.
  RdmaLink(Fabric& fabric, Pins* pins, FutexEvent& wakeup,
           std::function<void(FabricNote)> tell_peer);
  RdmaLink(const RdmaLink&) = delete;

  bool send(const Outgoing& message) override;
  bool has_loans() override;
  const Envelope* peek() override;
  bool has_whole_message() override;
  bool take(std::byte* destination, Stores stores) override;
  const std::byte* view() override;
  bool release() override;

  void hear(const FabricNote& note);
  /// Whether the fabric has carried something each way.
  [[nodiscard]] bool is_proven() const;
  [[nodiscard]] bool has_undelivered() const;
  /// What is wrong, if it has a fault, or has carried nothing for `limit` while the peer answered.
  [[nodiscard]] std::optional<std::string> breakage(Duration limit) const;

  // These two need the fabric's lock, which all others take.
  [[nodiscard]] bool uses_callers_memory() const;
  /// Must precede destruction. Only `has_whole_message` may be called afterwards. What has been
  /// posted goes on, unless the endpoint has just been replaced.
  void close();
  [[nodiscard]] bool is_open() const { return fabric_ != nullptr; }

 private:
  /// The other end, as it last described itself.
  struct FarEnd {
    std::string address;
    std::uint32_t generation = 0;
    Fabric::Token token = 0;
    std::optional<fi_addr_t> resolved{};
  };

  void on_message(ByteSpan message) override;
  bool tend(TimePoint now) override;
  void on_endpoint_closing() override;
  void on_endpoint_replaced() override;

  void restart_tally(std::shared_ptr<Tally>& tally);
  void write_note(FabricNote::Act act);
  void note_progress();
  fi_addr_t peer_address();
  bool transmit(ParcelHeader header, ByteSpan body);
  /// Runs what posts to the peer. If that throws, only this link is broken.
  bool succeeds(const auto& attempt);
  bool flush();
  void send_receipt_if_owed();
  /// Polls, unless `is_ready` already. Says whether it is.
  bool poll_for(const auto& is_ready);
  const std::byte* fetch(std::byte* destination);
  void start_reading(std::byte* destination);

  Fabric* fabric_;  ///< Null once closed.
  Pins* pins_;
  FutexEvent& wakeup_;
  std::function<void(FabricNote)> tell_peer_;
  Fabric::Token token_ = 0;
  std::optional<FarEnd> far_;
  std::optional<RdmaSender> sender_;
  std::optional<RdmaReceiver> receiver_;
  std::shared_ptr<Tally> sends_;
  std::shared_ptr<Tally> reads_;

  bool awaits_return_ = false;                 ///< Of a payload that `send` may not leave on loan.
  std::optional<std::uint32_t> reading_from_;  ///< The peer's generation, while a read is out.
  bool was_read_refused_ = false;
  Headway promised_;  ///< As far as numbered parcels tell it, which are sure to arrive.
  bool owes_acknowledgement_ = false;

  std::optional<TimePoint> waiting_since_;
  bool has_asked_ = false;
  int answers_in_vain_ = 0;
  std::optional<std::string> fault_;
};

}  // namespace hocket::detail
