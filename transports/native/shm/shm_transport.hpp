#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>

#include "algorithms/topology.hpp"
#include "mesh/members.hpp"
#include "native/shm/shm_link.hpp"
#include "native/transport.hpp"

namespace hocket::detail {

/// A group's links to the ranks of its own host. Two ranks swap segments over their control
/// connection, and use them only once both have mapped the other's: sharing is proved, not assumed.
class ShmTransport final : public Transport {
 public:
  ShmTransport(const Members& members, const Topology& topology, Observer& observer,
               Crew& crew = Crew::none());

  [[nodiscard]] std::string_view name() const override { return "shm"; }
  [[nodiscard]] bool can_reach(int peer) const override {
    return topology_.host_of[peer] == topology_.host_of[members_.rank()];
  }
  [[nodiscard]] std::size_t piece_for(std::size_t bytes) const override;
  void connect(int peer, Traffic traffic) override;
  void on_message(int peer, const Message& message, const Descriptor& attached) override;
  /// Takes back the room of the tagged messages that `peer` had not read.
  void on_departure(int peer) override;
  /// Makes peers distrust whatever they read from this rank's loans from now on.
  void cancel() override;
  /// A closed group may be referred to for long, and a thread may still be on its way out of it.
  void close() override;

  // The group's wakeup and `shared_empty` are in shared memory whatever its links are.
  [[nodiscard]] FutexEvent& wakeup() const { return own_.wakeup(); }
  [[nodiscard]] Regions& regions() { return regions_; }
  void wake_peers() { due_wakeups_.notify(); }
  void start_collective() const {
    if (own_.awaits_readers().load(std::memory_order_relaxed)) {
      own_.awaits_readers().store(false, std::memory_order_relaxed);
    }
  }
  /// Tells peers which core this rank is on.
  void publish_core();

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
  void on_segment(int peer, const Sharing& sharing, const Descriptor& attached);
  void conclude(int peer, Pairing& pairing);

  const Members& members_;
  const Topology& topology_;
  Observer& observer_;
  Crew& crew_;
  Segment own_;
  std::array<Arena, 2> arenas_;
  Regions regions_;
  DueWakeups due_wakeups_;
  std::unordered_map<int, Pairing> pairings_;
};

}  // namespace hocket::detail
