#include "failure/confirmer.hpp"

#include <algorithm>

namespace hocket::detail {

int Confirmer::partner(int round, int direction) const {
  const int size = bulletin_.members.size();
  return (bulletin_.members.rank() + size + (direction * (1 << round))) % size;
}

void Confirmer::begin() {
  const Record& last = bulletin_.history.last_run();
  if (last.sequence > confirmed_through_ && !proves_agreement(last.signature.verb)) {
    wanted_ = last.sequence;
    polls_.try_emplace(wanted_);
    advance();
  }
}

std::optional<int> Confirmer::awaited() const {
  const auto poll = polls_.find(wanted_);
  if (poll == polls_.end()) {
    return std::nullopt;
  }
  return partner(poll->second.rounds_done, -1);
}

void Confirmer::hear(const Confirmation& confirmation) {
  if (confirmation.sequence > confirmed_through_) {
    polls_[confirmation.sequence].digests_heard[confirmation.round] = confirmation.digest;
    advance();
  }
}

void Confirmer::advance() {
  for (auto poll = polls_.begin(); poll != polls_.end();) {
    if (poll->first <= bulletin_.history.completed() && advance(poll->first, poll->second)) {
      confirmed_through_ = std::max(confirmed_through_, poll->first);
      poll = polls_.erase(poll);
    } else {
      ++poll;
    }
  }
}

bool Confirmer::advance(std::uint64_t sequence, Poll& poll) {
  const Record& last = bulletin_.history.last_run();
  const Record* own = sequence == last.sequence ? &last : bulletin_.history.find(sequence);
  if (own == nullptr) {
    return true;  // We are far past a rank that is leaving, and will fail when it has.
  }
  for (; (1 << poll.rounds_done) < bulletin_.members.size(); ++poll.rounds_done) {
    const int round = poll.rounds_done;
    if (poll.rounds_sent == round) {
      bulletin_.members.send(partner(round, +1),
                             Confirmation{sequence, own->digest, static_cast<std::uint8_t>(round)});
      ++poll.rounds_sent;
    }
    // A farewell counts too, since the monitor has compared it. A wrong digest just stalls: the
    // ranks then compare notes, which names the call.
    const Sighting& behind = bulletin_.of(partner(round, -1));
    const auto heard = poll.digests_heard.find(round);
    const bool agrees = heard != poll.digests_heard.end()
                            ? heard->second == own->digest
                            : behind.has_closed() && behind.notes->completed >= sequence;
    if (!agrees || bulletin_.cause) {
      return false;
    }
  }
  return true;
}

}  // namespace hocket::detail
