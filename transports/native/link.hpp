#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/clock.hpp"
#include "call/signature.hpp"
#include "kernels/copy.hpp"
#include "tensor/dims.hpp"

namespace hocket::detail {

enum class Purpose : std::uint8_t {
  collective,
  eager,     ///< Part of a tagged message that did not wait for its receive.
  announce,  ///< A tagged message that does.
  grant,     ///< Its receive has been posted.
  fragment,  ///< Part of it.
  credit,    ///< Eager messages have been received, so more may be sent.
};

/// The header of every message.
struct Envelope {
  Signature signature;
  std::uint32_t sequence = 0;  ///< The low bits of the collective's, or a tagged message's id.
  std::uint32_t digest = 0;
  std::uint32_t length = 0;  ///< Of the payload.
  Purpose purpose : 8 = Purpose::collective;
  std::uint32_t shape : Dims::digest_bits = 0;  ///< The first that the sender knew of in this call.

  /// Whether `found` is this message. It may differ in what either rank leaves unsaid.
  [[nodiscard]] bool admits(const Envelope& found) const {
    return found == *this || differ_only_in_the_unsaid(*this, found);
  }
  [[gnu::noinline]] static bool differ_only_in_the_unsaid(Envelope a, Envelope b) {
    const bool clash =
        shapes_clash(a.shape, b.shape) || layouts_clash(a.signature.layout, b.signature.layout);
    a.shape = b.shape;
    a.signature.layout = b.signature.layout;
    return a == b && !clash;
  }
  friend bool operator==(const Envelope& a, const Envelope& b) {
    return std::memcmp(&a, &b, sizeof a) == 0;  // Five words instead of thirteen fields.
  }
};
static_assert(std::has_unique_object_representations_v<Envelope>);

struct Outgoing {
  Envelope envelope;
  const std::byte* payload = nullptr;
  /// Sends in a row with one non-zero value have one payload, which a transport may publish once.
  std::uint64_t publication = 0;
  /// The payload stays as it is until `has_loans` is false, so the peer may read it where it lies.
  bool may_lend = false;
  /// The peer sends one of the same length in return, and neither needs to be two such ahead.
  bool is_swapped = false;
  /// If it is lent, the peer may `deposit` over it.
  bool takes_deposit = false;
  /// It is one of a round to many peers, whose links are then all in use at once.
  bool takes_turns = false;
};

/// Ordered messages to and from one peer. Nothing blocks: a call that returns false or null has
/// done what it could, and must be repeated with the same arguments. A dead peer looks like a slow
/// one or a broken link; telling them apart is the control plane's job.
class Link {
 public:
  virtual ~Link() = default;

  virtual bool send(const Outgoing& message) = 0;
  /// After `send` has failed: a length that it would take now, and whole. May be zero.
  virtual std::size_t assured_length() { return 0; }
  /// Whether the peer has yet to read a payload that it was lent.
  virtual bool has_loans() = 0;
  /// The shortest that has been seen, or zero if it is too short to matter or unknown.
  virtual Duration round_trip() { return {}; }
  /// How much has been passed to this host's network device, and has yet to leave it.
  virtual std::size_t bytes_at_port() { return 0; }
  /// False if the peer was last seen on another core than this rank.
  [[nodiscard]] virtual bool may_share_core() const { return true; }

  /// The next message's envelope. Check its length, then use `take`, or `view` and `release`.
  virtual const Envelope* peek() = 0;
  /// Whether the next message is all there, as far as the calls so far have found.
  virtual bool has_whole_message() = 0;
  /// Copies the payload out and moves on.
  virtual bool take(std::byte* destination, Stores stores) = 0;
  /// The whole payload, where it lies.
  virtual const std::byte* view() = 0;
  /// Whether this rank will soon write a payload of its own where that one lies.
  [[nodiscard]] virtual bool rewrites_payload() const { return false; }
  /// Before `release`: if the payload is on loan and takes it, overwrites it with `result`. The
  /// caller must later send `result` to this peer for that very place, and only the envelope then
  /// travels.
  virtual void deposit(const std::byte* /*result*/) {}
  /// Moves on. False if the payload was on loan from a peer that has since failed, and so may have
  /// changed while it was read. The link then shows no more messages.
  virtual bool release() = 0;
};

}  // namespace hocket::detail
