#include "native/shm/shm_transport.hpp"

#include <sched.h>

#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

ShmTransport::ShmTransport(const Members& members, const Topology& topology)
    : members_(members),
      topology_(topology),
      own_(SharedMemory::create(segment_bytes())),
      arenas_{Arena(own_.arena(Traffic::collective)), Arena(own_.arena(Traffic::tagged))},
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

ShmTransport::Outcome ShmTransport::connect(int peer) {
  Pairing& pairing = pairings_[peer];
  offer(peer, pairing);
  return conclude(peer, pairing);
}

ShmTransport::Outcome ShmTransport::on_message(int peer, const Sharing& sharing,
                                               const Descriptor& attached) {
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
  return conclude(peer, pairing);
}

ShmTransport::Outcome ShmTransport::conclude(int peer, Pairing& pairing) {
  if (!pairing.obstacle.empty()) {
    return Outcome::impossible;
  }
  if (!pairing.accepted || !pairing.theirs) {
    return Outcome::pending;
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
                        .peer_arena = theirs.arena(traffic)},
          regions_, due_bells_);
    }
  }
  return Outcome::linked;
}

std::string ShmTransport::obstacle(int peer) const {
  return own_.memory().file()
             ? pairings_.at(peer).obstacle
             : "this rank cannot make a segment: " + errno_text(own_.memory().why_private());
}

Link& ShmTransport::link(int peer, Traffic traffic) {
  return *pairings_.at(peer).links[static_cast<std::size_t>(traffic)];
}

void ShmTransport::reclaim_from(int peer) {
  arenas_[static_cast<std::size_t>(Traffic::tagged)].reclaim(
      own_.mailbox(Traffic::tagged, topology_.index_in_host[peer]));
}

void ShmTransport::publish_core() {
  if (const int core = sched_getcpu(); own_.core().load(std::memory_order_relaxed) != core) {
    own_.core().store(core, std::memory_order_relaxed);
  }
}

void ShmTransport::recall_loans() {
  own_.loans_recalled().store(true, std::memory_order_relaxed);
  Bell::fence();
}

}  // namespace hocket::detail
