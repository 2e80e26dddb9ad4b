#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "call/signature.hpp"
#include "hocket/error.hpp"
#include "rendezvous/addresses.hpp"
#include "rendezvous/roster.hpp"
#include "rendezvous/settings.hpp"
#include "tensor/dims.hpp"

namespace hocket::detail {

// What ranks say to each other on control connections. Ranks inside a message are numbered as in
// the group that it is addressed to.

/// Collectives and tagged messages travel apart, so that neither holds up the other.
enum class Traffic : std::uint8_t { collective, tagged };

/// One of the TCP connections of a link. Flow 0 carries all but the stripes of large messages.
struct Stream {
  static constexpr std::uint8_t most_flows = 8;

  Traffic traffic = Traffic::collective;
  std::uint8_t flow = 0;

  void fields(auto& visit) { visit(traffic, flow); }
};

/// The first frame each way. With `stream`, the socket carries that group's data from here on.
struct Hello {
  ProcessId process = 0;
  std::optional<Stream> stream;
  std::uint64_t connection = 0;  ///< What both ends call a control connection. The dialler chooses.

  void fields(auto& visit) { visit(process, stream, connection); }
};

/// A letter on a connection that a firewall may reset. It is repeated on the next until a Receipt
/// covers it.
struct Numbered {
  std::uint64_t number = 0;  ///< From 1, for each pair of processes and direction.
  std::string letter;

  void fields(auto& visit) { visit(number, letter); }
};

struct Receipt {
  std::uint64_t through = 0;

  void fields(auto& visit) { visit(through); }
};

/// A control connection has broken, which the receiver's end of it may never show.
struct ConnectionLost {
  std::uint64_t connection = 0;

  void fields(auto& visit) { visit(connection); }
};

/// The process is leaving on purpose.
struct Goodbye {
  void fields(auto& /*visit*/) {}
};

struct Record {
  std::uint64_t sequence = 0;
  std::uint64_t digest = 0;
  Signature signature;
  Dims dims;
};

/// Why a group failed.
struct Cause {
  ErrorCode code = ErrorCode::aborted;
  std::string message;
  std::vector<int> ranks;
  /// Collectives up to this one can still complete. Unknown if a process died.
  std::optional<std::uint64_t> intact_through;
  bool is_lost_host = false;   ///< Of `ranks`.
  bool are_only_late = false;  ///< They have answered, but not made the call.

  void fields(auto& visit) {
    visit(code, message, ranks, intact_through, is_lost_host, are_only_late);
  }
};

/// Who is in the group that follows this one.
struct Decision {
  std::vector<int> survivors;  ///< Ascending.
  std::vector<Peer> newcomers;
  std::vector<int> silent{};  ///< Those that it leaves out and that may be running.

  void fields(auto& visit) { visit(survivors, newcomers, silent); }
};

/// Where a rank stands in a group. It serves as question, answer, alarm and farewell.
struct Notes {
  enum class Standing : std::uint8_t { not_joined, active, closed };

  bool wants_reply = false;
  Standing standing = Standing::not_joined;
  std::uint64_t entered = 0;
  std::uint64_t completed = 0;
  std::vector<Record> recent;  ///< Its last collectives, oldest first.
  std::string last_calls;      ///< For people, with sends and receives too.
  std::vector<int> blockers;   ///< The ranks that it believes are holding it up.
  std::optional<Cause> cause;
  std::optional<int> follows;  ///< While shrinking or growing: whose decision it waits for.
  std::optional<Decision> decision;

  void fields(auto& visit) {
    visit(wants_reply, standing, entered, completed, recent, last_calls, blockers, cause, follows,
          decision);
  }
};

/// The sender and the 2^round - 1 ranks before it have completed the same calls up to `sequence`.
struct Confirmation {
  std::uint64_t sequence = 0;
  std::uint64_t digest = 0;
  std::uint8_t round = 0;

  void fields(auto& visit) { visit(sequence, digest, round); }
};

/// About a piece of the sender's shared memory, or of the receiver's if it is an answer.
struct Sharing {
  enum class Act : std::uint8_t { offer, accept, decline, withdraw };
  static constexpr std::uint32_t mailbox_segment = 0;

  Act act = Act::offer;
  std::uint32_t region = mailbox_segment;

  void fields(auto& visit) { visit(act, region); }
};

/// Asks the lower rank of a pair, which is the one that dials, for a TCP stream.
struct StreamWanted {
  Traffic traffic = Traffic::collective;

  void fields(auto& visit) { visit(traffic); }
};

/// The sender can spare the descriptors for all flows of a link. Once both can, they are dialled.
struct StripesWanted {
  Traffic traffic = Traffic::collective;
  std::uint8_t flows = 1;    ///< In all.
  std::uint8_t proven = 1;   ///< How many the sender has seen to pay.
  bool takes_turns = false;  ///< So they pay even with many links in use.

  void fields(auto& visit) { visit(traffic, flows, proven, takes_turns); }
};

/// About the links of a pair of ranks over RDMA.
struct FabricNote {
  /// The first two say where one end of a link is and how far it has got. The others are final.
  enum class Act : std::uint8_t { ask, answer, accept, decline };

  Act act = Act::ask;
  Traffic traffic = Traffic::collective;
  std::string text{};  ///< The provider, or the reason for declining.
  std::string address{};
  std::uint32_t generation = 0;
  std::uint64_t token = 0;
  std::uint64_t received = 0;

  void fields(auto& visit) { visit(act, traffic, text, address, generation, token, received); }
};

/// Asks a rank to take in the tagged messages that wait for it, since they block the sender.
struct Nudge {
  void fields(auto& /*visit*/) {}
};

/// A call that a thread of some process is blocked in.
struct Wait {
  std::string group;
  std::string call;
  std::vector<ProcessId> awaited;
  std::uint64_t sequence = 0;  ///< Of a collective; otherwise zero.
  GroupId group_id = 0;
  std::int64_t since_ns = 0;  ///< Its last progress, by the steady clock of its host.

  void fields(auto& visit) { visit(group, call, awaited, sequence, group_id, since_ns); }
};

/// What the sender is blocked in, in all its groups, or a request for that. Addressed to no group.
struct Waits {
  bool is_question = false;
  std::vector<Wait> waits;

  void fields(auto& visit) { visit(is_question, waits); }
};

/// What a process asks of a meeting, which a newcomer to a running job does not.
struct SeatClaim {
  std::optional<int> rank;  ///< Empty if rank 0 is to choose it.
  int size = 0;
  std::int64_t timeout_ns = 0;
  /// How long it will still wait. Rank 0 gives up by then, so that the guest learns why.
  std::int64_t patience_ms = 0;
  std::optional<meeting::Ip> dialled_from;  ///< If it came by TCP.

  void fields(auto& visit) { visit(rank, size, timeout_ns, patience_ms, dialled_from); }
};

/// A newcomer's first frame, addressed to the lineage that it wants to join.
struct Application {
  Peer peer;
  ChannelKind channel{};
  Encryption encryption{};
  std::optional<SeatClaim> claim{};

  void fields(auto& visit) { visit(peer, channel, encryption, claim); }
};

/// The first frame from `hocket status`.
struct StatusQuestion {
  void fields(auto& /*visit*/) {}
};

using Message = std::variant<Hello, Goodbye, Notes, Confirmation, Sharing, StreamWanted, Nudge,
                             Waits, Application, StatusQuestion, StripesWanted, Numbered, Receipt,
                             ConnectionLost, FabricNote>;

struct Letter {
  GroupId group = 0;
  Message message;
};

std::string encode_letter(GroupId group, const Message& message);

/// Empty unless `frame` is one whole letter with every enum in range.
std::optional<Letter> decode_letter(std::string_view frame);

}  // namespace hocket::detail
