#include "failure/bulletin.hpp"

#include <algorithm>
#include <utility>

namespace hocket::detail {

Notes Bulletin::own_notes() const {
  return {.standing = closed ? Notes::Standing::closed : Notes::Standing::active,
          .entered = history.entered(),
          .completed = history.completed(),
          .recent = cause ? std::vector<Record>{} : history.recent(),
          .last_calls = history.describe_last_calls(),
          .blockers = blockers,
          .cause = cause,
          .follows = follows,
          .decision = decision};
}

void Bulletin::ask(int peer, TimePoint now, TimePoint unless_since) {
  Sighting& sighting = sightings_[peer];
  if (sighting.asked_at >= unless_since || sighting.left_at || peer == members.rank()) {
    return;
  }
  sighting.asked_at = now;
  Notes notes = own_notes();
  notes.wants_reply = true;
  members.send(peer, notes);
}

void Bulletin::announce() const {
  members.mesh()->leave_word(members.id(), own_notes(), members.to_processes(members.neighbours()));
}

WaitChain Bulletin::trace_waits(const std::vector<int>& ranks, TimePoint since, Asking asking) {
  Mesh& mesh = *members.mesh();
  const int self = mesh.registry().self();
  WaitChain chain = follow_waits(
      members.to_processes(ranks), [&](ProcessId id) { return mesh.registry().number_of(id); },
      [&](int rank) { return rank == self ? mesh.waits().own() : mesh.waits().of(rank, since); });
  std::vector<int> unheard = chain.silent;
  if (asking == Asking::all_at_once && !unheard.empty() &&
      chain.reached_from.size() > ranks.size()) {
    const std::vector<int>& everyone = members.charter().processes;
    unheard.insert(unheard.end(), everyone.begin(), everyone.end());
  }
  for (const int rank : unheard) {
    if (rank != self && waits_asked_at_[rank] < since) {
      waits_asked_at_[rank] = Clock::now();
      mesh.send(rank, 0, Waits{.is_question = true});
    }
  }
  chain.is_still_growing = std::ranges::any_of(chain.silent, [&](int rank) {
    return Clock::now() - waits_asked_at_[rank] < std::chrono::milliseconds(700);
  });
  return chain;
}

const Sighting& Bulletin::hear(int peer, Notes notes) {
  const auto drop_strangers = [&](std::vector<int>& ranks) {
    std::erase_if(ranks, [&](int rank) { return rank < 0 || rank >= members.size(); });
  };
  drop_strangers(notes.blockers);
  if (notes.decision) {
    drop_strangers(notes.decision->survivors);
    drop_strangers(notes.decision->silent);
  }
  Sighting& sighting = sightings_[peer];
  sighting.heard_at = Clock::now();
  sighting.is_host_silent = false;
  if (!sighting.has_closed()) {
    sighting.notes = std::move(notes);
  }
  if (sighting.has_closed() && !sighting.left_at) {
    sighting.left_at = sighting.heard_at;
  }
  return sighting;
}

const Sighting& Bulletin::hear(int peer, Departure departure) {
  Sighting& sighting = sightings_[peer];
  sighting.departure = departure;
  sighting.left_at = sighting.left_at.value_or(Clock::now());
  return sighting;
}

const Sighting& Bulletin::of(int peer) const {
  static const Sighting nothing;
  const auto found = sightings_.find(peer);
  return found == sightings_.end() ? nothing : found->second;
}

}  // namespace hocket::detail
