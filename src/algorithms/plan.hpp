#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/copy.hpp"

namespace hocket::detail {

// A plan is one rank's share of a collective. Data is cut into chunks, and the plan lists the steps
// for one chunk, so that its size does not grow with the message. The steps repeat in rounds: a
// step with lag L handles chunk c in round c + L, which keeps every stage busy at once.
//
// A rank works through its sends in order and through its receives in order, the two side by side.
// All ranks list their steps in one global order and a step waits only for earlier ones, so the
// earliest unfinished step can always run, even over links that buffer nothing.

/// The most bytes that one message carries.
inline constexpr std::size_t max_message_bytes = std::size_t{512} << 10U;

/// The elements that a step handles: in chunk c, up to `piece` from `first + c * stride`.
struct Slice {
  std::size_t first = 0;
  std::size_t piece = 0;
  std::size_t stride = 0;
  std::size_t end = 0;
  std::size_t whole = 0;  ///< The size of the part.

  [[nodiscard]] std::size_t start(std::size_t chunk) const {
    return std::min(first + (chunk * stride), end);
  }
  [[nodiscard]] std::size_t count(std::size_t chunk) const {
    return std::min(piece, end - start(chunk));
  }
  /// At least one, since an empty message still checks the call.
  [[nodiscard]] std::size_t chunks() const {
    return end <= first ? 1 : (end - first + stride - 1) / stride;
  }
  friend bool operator==(const Slice&, const Slice&) = default;
};

/// Where a step reads or writes. Scratch holds partial results and staging any other values, each
/// in a ring of `depth` pieces.
struct Place {
  enum class Space : std::uint8_t { input, output, scratch, staging };

  static Place input(int part = 0) { return {Space::input, part}; }
  static Place output(int part = 0) { return {Space::output, part}; }

  [[nodiscard]] bool is_partial() const { return space == Space::scratch; }
  friend bool operator==(const Place&, const Place&) = default;

  Space space = Space::input;
  int part = 0;
  std::size_t scratch_offset = 0;
  std::size_t depth = 1;
};

struct Step {
  Slice slice;
  std::size_t lag = 0;
  std::size_t chunks = 1;
};

/// Whether a send must hold back, so as not to overrun a port.
enum class Pace : std::uint8_t {
  free,
  steady,   ///< It is one of a stream to a single host.
  in_turn,  ///< It is one of a round to many.
};

struct SendStep : Step {
  static constexpr int no_producer = -1;

  Place from;
  std::vector<int> to;  ///< Published once for all of them, where the transport can.
  /// The receive step that writes `from`.
  int producer = no_producer;
  /// False if `from` is overwritten before the peers are known to have read it.
  bool may_lend = true;
  Pace pace = Pace::free;
};

struct Source {
  static constexpr int here = -1;

  static Source local(Place place) { return {here, place.is_partial(), place}; }

  int peer = here;
  bool partial = false;
  Place place;  ///< Only if the source is local.
};

struct ReceiveStep : Step {
  enum class Action : std::uint8_t { copy, reduce, fill_with_identity };

  Action action = Action::copy;
  Place into;
  std::vector<Source> sources;  ///< In the order of reduction.
  /// How many sends of its round come before it. They may read what it overwrites.
  std::size_t earlier_sends = 0;
};

struct Plan {
  std::vector<SendStep> sends;
  std::vector<ReceiveStep> receives;
  std::vector<int> peers;  ///< Every rank that a step names, ascending.
  bool may_lend = false;
  /// Whether the sources of a reduction are next sent its result, for the place they sent from.
  bool returns_results = false;
  /// Whether each message is answered, in the same round, by one of the same length.
  bool swaps = false;
  Stores stores = Stores::cached;  ///< For copies into the output.
  int contributors = 1;            ///< How many ranks' values are in this rank's result.
  double share_of_port = 1;        ///< Of the paced sends of this rank's host.
  std::size_t rounds = 1;
  std::size_t scratch_bytes = 0;
};

}  // namespace hocket::detail
