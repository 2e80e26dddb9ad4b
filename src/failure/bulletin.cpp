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
          .survivors = survivors};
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
  std::vector<int> neighbours = members.neighbours();
  for (int& rank : neighbours) {
    rank = members.world_ranks()[rank];
  }
  members.mesh()->leave_word(members.id(), own_notes(), std::move(neighbours));
}

const Sighting& Bulletin::hear(int peer, Notes notes) {
  const auto drop_strangers = [&](std::vector<int>& ranks) {
    std::erase_if(ranks, [&](int rank) { return rank < 0 || rank >= members.size(); });
  };
  drop_strangers(notes.blockers);
  if (notes.survivors) {
    drop_strangers(*notes.survivors);
  }
  Sighting& sighting = sightings_[peer];
  sighting.heard_at = Clock::now();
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
