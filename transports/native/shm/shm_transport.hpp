#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>

#include "algorithms/topology.hpp"
#include "mesh/members.hpp"
#include "native/shm/shm_link.hpp"

namespace hocket::detail {

/// A group's links to the ranks of its own host. Two ranks swap segments over their control
/// connection, and use them only once both have mapped the other's: sharing is proved, not assumed.
class ShmTransport {
 public:
  enum class Outcome { pending, linked, impossible };

  ShmTransport(const Members& members, const Topology& topology);

  /// Starts to link with `peer`, unless that has begun.
  Outcome connect(int peer);
  Outcome on_message(int peer, const Sharing& sharing, const Descriptor& attached);
  /// Once that has turned out impossible.
  [[nodiscard]] std::string obstacle(int peer) const;
  /// Once linked.
  Link& link(int peer, Traffic traffic);

  [[nodiscard]] Bell& bell() const { return own_.bell(); }
  [[nodiscard]] Regions& regions() { return regions_; }
  void wake_peers() { due_bells_.ring(); }
  /// Tells peers which core this rank is on.
  void publish_core();
  /// Makes peers distrust whatever they read from this rank's loans from now on.
  void recall_loans();
  /// Takes back the room of the tagged messages that `peer` had not read when it left.
  void reclaim_from(int peer);

 private:
  struct Pairing {
    bool offered = false;
    bool accepted = false;
    std::string obstacle;
    std::optional<Segment> theirs;
    std::array<std::optional<ShmLink>, 2> links;
  };

  [[nodiscard]] std::size_t segment_bytes() const;
  void offer(int peer, Pairing& pairing);
  Outcome conclude(int peer, Pairing& pairing);

  const Members& members_;
  const Topology& topology_;
  Segment own_;
  std::array<Arena, 2> arenas_;
  Regions regions_;
  DueBells due_bells_;
  std::unordered_map<int, Pairing> pairings_;
};

}  // namespace hocket::detail
