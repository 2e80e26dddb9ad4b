#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/crew.hpp"
#include "mesh/messages.hpp"
#include "native/link.hpp"
#include "native/tcp/flow_trial.hpp"
#include "net/conduit.hpp"

namespace hocket::detail {

/// A link over non-blocking sockets, driven by whichever thread calls it.
///
/// Flow 0 carries every envelope. Where more flows pay, a payload is cut into equal stripes for
/// some of them, which take turns. The top byte of the length says which, unless it is flow 0
/// alone.
class TcpLink final : public Link {
 public:
  /// A socket that the link was last stalled on.
  struct Stall {
    std::shared_ptr<const Descriptor> socket;
    bool wants_data = false;
    bool wants_room = false;
  };

  /// What decides whether to use flows beyond the first. With none of these, it never does.
  struct Striping {
    bool is_forced = false;
    // Messages that take turns may have flows enough where one stream does not.
    FlowTrial* of_turns = nullptr;
    FlowTrial* of_streams = nullptr;
    /// Of several threads. A flow is encrypted by one at a time, so each gets its own.
    Crew* crew = nullptr;
  };

  struct Wish {
    std::uint8_t flows = 1;
    std::uint8_t proven = 1;  ///< Of those, how many have been seen to pay.
    bool takes_turns = false;
  };

  /// `ask_for_flows` is called each time that the link's wish grows.
  TcpLink(Striping striping, std::function<void(Wish)> ask_for_flows)
      : striping_(striping), ask_for_flows_(std::move(ask_for_flows)) {}

  /// Nothing may be sent or received before flow 0 is there. One that is there already stays.
  void add_flow(std::uint8_t number, Conduit conduit);

  [[nodiscard]] bool is_open() const { return (open_ & 1U) != 0; }

  bool send(const Outgoing& message) override;
  bool has_loans() override { return false; }
  Duration round_trip() override;
  std::size_t bytes_at_port() override;
  const Envelope* peek() override;
  bool has_whole_message() override;
  bool take(std::byte* destination, Stores stores) override;
  const std::byte* view() override;
  bool release() override;

  /// The errno that ended a connection, or zero if the peer closed it.
  [[nodiscard]] std::optional<int> breakage() const;
  /// For an open flow.
  [[nodiscard]] std::shared_ptr<const Descriptor> socket_of(std::uint8_t flow) const;
  /// Makes it a breakage that this flow's connection has ended, and returns that.
  int note_end_of(std::uint8_t flow);
  /// Only `has_whole_message` may be called afterwards, as a waiting thread still might.
  void close();
  void take_stalls(std::vector<Stall>& stalls);
  /// Whether closing the sockets now could lose bytes that `send` has accepted.
  [[nodiscard]] bool has_unacknowledged() const { return count_unacknowledged() > 0; }

 private:
  /// A bit for each flow.
  using FlowSet = unsigned;

  struct Flow {
    std::shared_ptr<Conduit> conduit;
    bool wants_data = false;
    bool wants_room = false;
    std::size_t sent = 0;      ///< Of the message being sent, envelope included.
    std::size_t received = 0;  ///< Of the payload being collected.
    std::optional<int> breakage;

    /// Whether all of both has gone.
    bool send(Conduit::Bytes head, Conduit::Bytes body);
    /// Returns how many bytes came.
    std::size_t receive(std::byte* destination, std::size_t most);
    /// Takes the result of a send or receive that moved nothing, and notes it if it is final.
    bool is_just_not_ready(ssize_t result);
  };

  Wish wish_for(const Outgoing& message);
  Wish wish_of_network_for(const Outgoing& message);
  FlowSet choose_flows(const Outgoing& message);
  void hold_back(bool is_on_trial);
  [[nodiscard]] std::size_t count_unacknowledged() const;
  /// Calls `visit(flow, offset, size)` for each, and says whether all returned true. A call may
  /// touch only its own flow, since the crew may make them at once.
  bool for_each_stripe(FlowSet flows, std::size_t length, const auto& visit);
  /// Tries to have `needed` bytes of flow 0 buffered in one run, reading up to `most` if more are
  /// waiting.
  bool buffer(std::size_t needed, std::size_t most);
  [[nodiscard]] std::size_t buffered() const { return end_ - begin_; }
  /// Brings what has come of the payload to its place, and says whether that is all.
  bool collect(std::byte* destination);
  void move_on();

  std::array<Flow, Stream::most_flows> flows_;
  FlowSet open_ = 0;
  Striping striping_;
  std::function<void(Wish)> ask_for_flows_;
  std::array<Wish, 2> asked_for_;  ///< For streams, and for turns.
  std::uint64_t written_ = 0;
  std::int64_t last_backlog_ = 0;
  bool is_held_back_ = false;
  unsigned next_flow_ = 0;
  FlowSet sending_on_ = 0;  ///< Empty between messages.

  std::vector<std::byte> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  Envelope envelope_;
  FlowSet arriving_on_ = 0;        ///< Empty until the envelope has come.
  std::vector<std::byte> joined_;  ///< Where stripes meet for a view.
  bool is_joining_ = false;
};

}  // namespace hocket::detail
