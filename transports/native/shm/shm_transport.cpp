#include "native/shm/shm_transport.hpp"

#include <sched.h>

#include <utility>

#include "algorithms/cutting.hpp"
#include "base/errors.hpp"

namespace hocket::detail {

ShmTransport::ShmTransport(const Members& members, const Topology& topology, Observer& observer,
                           Crew& crew)
    : members_(members),
      topology_(topology),
      observer_(observer),
      crew_(crew),
      own_(SharedMemory::create(segment_bytes())),
      arenas_{Arena(own_.arena(Traffic::collective), crew),
              Arena(own_.arena(Traffic::tagged), crew)},
      regions_(members) {}

std::size_t ShmTransport::segment_bytes() const {
  const std::vector<int>& host = topology_.hosts[topology_.host_of[members_.rank()]];
  return Segment::bytes_for(static_cast<int>(host.size()));
}

void ShmTransport::offer(int peer, Pairing& pairing) {
  if (!std::exchange(pairing.offered, true)) {
    members_.send(peer, Sharing{Sharing::Act::offer}, own_.memory().file());
  }
}

std::size_t ShmTransport::piece_for(std::size_t bytes) const {
  return Medium::within_host(topology_).stream_piece(bytes);
}

void ShmTransport::connect(int peer, Traffic /*traffic*/) {
  Pairing& pairing = pairings_[peer];
  offer(peer, pairing);
  conclude(peer, pairing);
}

void ShmTransport::on_message(int peer, const Message& message, const Descriptor& attached) {
  if (const auto* sharing = std::get_if<Sharing>(&message)) {
    sharing->region == Sharing::mailbox_segment ? on_segment(peer, *sharing, attached)
                                                : regions_.on_message(peer, *sharing, attached);
  }
}

void ShmTransport::on_segment(int peer, const Sharing& sharing, const Descriptor& attached) {
  Pairing& pairing = pairings_[peer];
  if (sharing.act == Sharing::Act::offer) {
    std::shared_ptr<SharedMemory> memory = SharedMemory::open(attached);
    if (memory && memory->size() == segment_bytes()) {
      pairing.theirs.emplace(std::move(memory));
      offer(peer, pairing);
    } else {
      pairing.obstacle = attached ? "its segment cannot be mapped"
                                  : "no descriptor came from it (is `ulimit -n` too low?)";
    }
    members_.send(peer, Sharing{pairing.theirs ? Sharing::Act::accept : Sharing::Act::decline});
  } else if (sharing.act == Sharing::Act::accept) {
    pairing.accepted = true;
  } else if (pairing.obstacle.empty()) {
    pairing.obstacle = "it got no descriptor, or cannot map this rank's segment";
  }
  conclude(peer, pairing);
}

void ShmTransport::conclude(int peer, Pairing& pairing) {
  if (!pairing.obstacle.empty()) {
    const SharedMemory& memory = own_.memory();
    observer_.on_unreachable(
        *this, peer,
        memory.file() ? pairing.obstacle
                      : "this rank cannot make a segment: " + errno_text(memory.why_private()));
    return;
  }
  if (!pairing.accepted || !pairing.theirs) {
    return;
  }
  const Segment& theirs = *pairing.theirs;
  for (const Traffic traffic : {Traffic::collective, Traffic::tagged}) {
    const auto index = static_cast<std::size_t>(traffic);
    if (!pairing.links[index]) {
      pairing.links[index].emplace(
          ShmLink::Ends{.peer = peer,
                        .own = own_,
                        .theirs = theirs,
                        .outbox = own_.mailbox(traffic, topology_.index_in_host[peer]),
                        .arena = arenas_[index],
                        .inbox = theirs.mailbox(traffic, topology_.index_in_host[members_.rank()]),
                        .peer_arena = theirs.arena(traffic),
                        .traffic = traffic,
                        .crew = crew_},
          regions_, due_wakeups_);
    }
    observer_.on_linked(peer, traffic, *pairing.links[index]);
  }
}

void ShmTransport::on_departure(int peer) {
  arenas_[static_cast<std::size_t>(Traffic::tagged)].reclaim(
      own_.mailbox(Traffic::tagged, topology_.index_in_host[peer]));
}

void ShmTransport::publish_core() {
  if (const int core = sched_getcpu(); own_.core().load(std::memory_order_relaxed) != core) {
    own_.core().store(core, std::memory_order_relaxed);
  }
}

void ShmTransport::cancel() {
  own_.loans_recalled().store(true, std::memory_order_relaxed);
  FutexEvent::fence();
  for (auto& [peer, pairing] : pairings_) {
    for (std::optional<ShmLink>& link : pairing.links) {
      if (link) {
        link->recall_deposits();
      }
    }
  }
}

void ShmTransport::close() {
  wakeup().notify();  // It is about to move.
  regions_.unmap_borrowed();
  for (const auto& [peer, pairing] : pairings_) {
    if (pairing.theirs) {
      pairing.theirs->memory().leave();
    }
  }
  own_.memory().close_file();
  own_.memory().leave();
}

}  // namespace hocket::detail
