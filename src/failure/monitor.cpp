#include "failure/monitor.hpp"

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "base/errors.hpp"
#include "failure/explain.hpp"

namespace hocket::detail {

namespace {

using namespace std::chrono_literals;

/// For data that a rank sent before it left, and for the news of why it left, to arrive.
constexpr Duration grace = 200ms;
constexpr Duration longest_grace = 700ms;
constexpr Duration between_looks = 50ms;
constexpr Duration shortest_wait_told = 100ms;
constexpr Duration first_comparison = 500ms;
constexpr Duration between_comparisons = 1s;
constexpr Duration longest_suspicion = 500ms;
constexpr Duration time_to_answer = 1s;
constexpr Duration long_wait = 30s;

}  // namespace

Monitor::Monitor(const Members& members, Duration timeout) : bulletin_(members), timeout_(timeout) {
  // The neighbours on the other side connect to us.
  for (int distance = 1; distance < members.size(); distance *= 2) {
    members.connect((members.rank() + distance) % members.size());
  }
}

void Monitor::enter(Call& call) {
  bulletin_.history.enter(call);
  if (earliest_leaver_) [[unlikely]] {
    check_last_collective_has_everyone();
  }
}

void Monitor::enter(const Transfer& transfer) {
  bulletin_.history.note(transfer);
  if (earliest_leaver_ && transfer.signature.verb == Verb::send &&
      bulletin_.of(transfer.peer).left_at) [[unlikely]] {
    fail(explain_absence(bulletin_, {transfer.peer}, describe(transfer.signature, transfer.peer)));
  }
}

void Monitor::complete_through(std::uint64_t sequence) {
  bulletin_.history.complete_through(sequence);
  if (confirmer_.has_work()) [[unlikely]] {
    confirmer_.advance();
  }
}

void Monitor::leave() {
  end_waits();
  bulletin_.closed = true;
  bulletin_.announce();
}

void Monitor::adopt(Cause cause) {
  if (!has_cause()) {
    bulletin_.cause = std::move(cause);
    cause_known_at_ = Clock::now();
    entered_when_known_ = bulletin_.history.entered();
    bulletin_.announce();
  }
}

void Monitor::adopt(const Error& error, std::optional<std::uint64_t> intact_through) {
  adopt({error.code(), error.what(), error.ranks(), intact_through});
}

void Monitor::fail(const Error& error) {
  adopt(error, bulletin_.history.completed());
  act_at_once_ = true;
}

std::optional<Error> Monitor::verdict(TimePoint now, std::optional<TimePoint> stalled_since) const {
  if (!has_cause()) {
    return std::nullopt;
  }
  const Cause& cause = *bulletin_.cause;
  const Duration known_for = now - cause_known_at_;
  const bool past_intact_calls =
      bulletin_.history.completed() >= cause.intact_through.value_or(entered_when_known_);
  const bool stuck = stalled_since && now - *stalled_since >= grace;
  const bool due = act_at_once_ || known_for >= longest_grace ||
                   (past_intact_calls && cause.intact_through) ||
                   (known_for >= grace && (past_intact_calls || stuck));
  return due ? std::optional(Error(cause.code, cause.message, cause.ranks)) : std::nullopt;
}

void Monitor::suspect(const Disagreement& disagreement) {
  if (suspicion_ || has_cause()) {
    return;
  }
  suspicion_ = disagreement;
  suspected_at_ = Clock::now();
  if (disagreement.peer == bulletin_.members.rank() || bulletin_.of(disagreement.peer).left_at) {
    fail(explain_mismatch(bulletin_, disagreement));
  } else {
    bulletin_.ask(disagreement.peer, suspected_at_);
  }
}

void Monitor::suspect_link(int peer, std::string_view reason) {
  const Sighting& sighting = bulletin_.of(peer);
  const TimePoint now = Clock::now();
  // Only an answer from well after the break shows that the peer was not just leaving.
  const TimePoint settled =
      broken_links_.try_emplace(peer, Break{now, std::string(reason)}).first->second.at + grace;
  if (has_cause() || sighting.left_at) {
    return;
  }
  if (sighting.asked_at >= settled && sighting.heard_at >= sighting.asked_at) {
    fail(explain_broken_link(bulletin_, peer, reason));
  } else if (now >= settled) {
    bulletin_.ask(peer, now, settled);
  }
}

void Monitor::hear_of_break(int peer, const std::string& reason) {
  suspect_link(peer, reason);
  if (!has_cause() && !bulletin_.of(peer).left_at) {
    const Members& members = bulletin_.members;
    members.mesh()->deliver_after(between_looks, members.id(),
                                  [=, this] { hear_of_break(peer, reason); });
  }
}

void Monitor::hear(int peer, Notes notes) {
  const bool wants_reply = notes.wants_reply;
  const Notes& heard = *bulletin_.hear(peer, std::move(notes)).notes;
  if (heard.cause) {
    adopt(*heard.cause);
  } else if (!has_cause()) {
    compare_with(peer, heard);
  }
  if (wants_reply) {
    bulletin_.tell(peer);
  }
}

void Monitor::compare_with(int peer, const Notes& notes) {
  if (const auto difference = bulletin_.history.first_difference(notes.recent)) {
    const auto& [own, theirs] = *difference;
    adopt(explain_mismatch(bulletin_, disagreement_between(peer, own, theirs)), own.sequence - 1);
  } else if (suspicion_ && suspicion_->peer == peer) {
    fail(explain_mismatch(bulletin_, *suspicion_));
  } else if (notes.standing == Notes::Standing::closed) {
    if (!earliest_leaver_ || notes.completed < earliest_leaver_->completed) {
      earliest_leaver_ = {peer, notes.completed};
    }
    check_last_collective_has_everyone();
    confirmer_.advance();
  }
}

void Monitor::check_last_collective_has_everyone() {
  const Record& last = bulletin_.history.last_run();
  if (last.sequence > earliest_leaver_->completed && !has_cause()) {
    const std::string call = fmt::format("#{} {}", last.sequence, describe(last.signature));
    adopt(explain_absence(bulletin_, {earliest_leaver_->rank}, call), earliest_leaver_->completed);
  }
}

void Monitor::hear(int peer, Departure departure) {
  if (!bulletin_.hear(peer, departure).has_closed() && departure == Departure::died) {
    adopt(explain_death(bulletin_, peer), std::nullopt);
  }
}

void Monitor::hear_of_setback(int peer, int error) {
  bulletin_.hear_of_setback(peer, error);
  if (error == EBADMSG) {
    fail(explain_broken_link(bulletin_, peer, explain_ending(error)));
  } else if (error == EMFILE || error == ENFILE) {
    const Members& members = bulletin_.members;
    fail(make_error(ErrorCode::system,
                    fmt::format("{} cannot connect to rank {}: {}",
                                members.describe(members.rank()), peer, errno_text(error)),
                    {members.rank()}));
  }
}

void Monitor::hear_of_silence(int peer) {
  bulletin_.hear_of_silence(peer);
  if (!has_cause() && !bulletin_.of(peer).left_at) {
    const Error error =
        explain_lost_host(bulletin_, peer, bulletin_.members.mesh()->host_timeout());
    adopt({error.code(), error.what(), error.ranks(), std::nullopt, true});
  }
}

void Monitor::review(std::span<const Stall> stalls, TimePoint now) {
  next_milestone_ = suspicion_ ? now + between_looks : TimePoint::max();
  if (suspicion_) {
    if (!has_cause() && now - suspected_at_ >= longest_suspicion) {
      fail(explain_mismatch(bulletin_, *suspicion_));
    }
    return;
  }
  publish_waits(stalls, now);
  for (const Stall& stall : stalls) {
    next_milestone_ = std::min(next_milestone_, milestone_of(stall, now));
    for (const auto check :
         {&Monitor::check_peers_remain, &Monitor::compare_notes, &Monitor::check_timeout}) {
      if (!has_cause()) {
        (this->*check)(stall, now);
      }
    }
  }
}

TimePoint Monitor::milestone_of(const Stall& stall, TimePoint now) const {
  TimePoint next =
      std::max(stall.since + stall.own_timeout.value_or(timeout_), now + between_looks);
  const auto consider = [&](TimePoint time) { next = time > now ? std::min(next, time) : next; };
  for (const Duration waited : {first_comparison, long_wait - time_to_answer, long_wait}) {
    consider(stall.since + waited);
  }
  for (const int peer : stall.peers) {
    if (const std::optional<TimePoint>& left_at = bulletin_.of(peer).left_at) {
      consider(std::max(*left_at, stall.since) + grace);
    }
  }
  return next;
}

[[gnu::noinline]] void Monitor::publish_waits(std::span<const Stall> stalls, TimePoint now) {
  const Members& members = bulletin_.members;
  std::vector<Wait> waits;
  for (const Stall& stall : stalls) {
    if (stall.blocks_a_thread && now - stall.since >= shortest_wait_told) {
      std::vector<ProcessId> awaited;
      for (const int rank : blockers_of(stall, now)) {
        awaited.push_back(members.peer(rank).id);
      }
      waits.push_back({members.name(), stall.call, std::move(awaited), stall.sequence, members.id(),
                       stall.since.time_since_epoch().count()});
    }
  }
  if (std::exchange(has_published_waits_, !waits.empty()) || !waits.empty()) {
    members.mesh()->waits().publish(members.id(), std::move(waits));
  }
}

void Monitor::check_peers_remain(const Stall& stall, TimePoint now) {
  std::vector<int> gone;
  for (const int peer : stall.peers) {
    const std::optional<TimePoint>& left_at = bulletin_.of(peer).left_at;
    if (left_at && now - std::max(*left_at, stall.since) >= grace) {
      gone.push_back(peer);
    }
  }
  if (gone.empty() || (stall.any_will_do && gone.size() < stall.peers.size())) {
    return;
  }
  // A rank that made a different call and then closed did not just leave.
  if (const std::optional<Notes>& notes = bulletin_.of(gone.front()).notes) {
    compare_with(gone.front(), *notes);
    // One that completed this very call had sent its share.
    const auto broken = broken_links_.find(gone.front());
    if (broken != broken_links_.end() && stall.sequence > 0 && notes->completed >= stall.sequence) {
      fail(explain_broken_link(bulletin_, gone.front(), broken->second.reason));
    }
  }
  fail(explain_absence(bulletin_, gone, stall.call));
}

void Monitor::compare_notes(const Stall& stall, TimePoint now) {
  const Duration waited = now - stall.since;
  if (waited < first_comparison) {
    return;
  }
  // Ranks that disagree may both be waiting for a third, so the neighbours are asked once too.
  for (const int peer : bulletin_.members.neighbours()) {
    bulletin_.ask(peer, now, stall.since);
  }
  if (!stall.any_will_do) {
    for (const int peer : stall.peers) {
      bulletin_.ask(peer, now, std::max(stall.since, now - between_comparisons));
    }
  }
  if (stall.sequence > 0) {
    bulletin_.blockers = blockers_of(stall, now);
  }
  if (const TimePoint due = stall.since + long_wait;
      now >= due - time_to_answer && warned_at_ < due && stall.own_timeout < longest_wait) {
    const std::vector<int> blockers = blockers_of(stall, now);
    const WaitChain chain =
        bulletin_.trace_waits(blockers, due - time_to_answer, Bulletin::Asking::one_by_one);
    if (now >= due) {
      warned_at_ = now;
      warn(explain_long_wait(bulletin_, stall, long_wait, stall.own_timeout.value_or(timeout_),
                             blockers, chain.is_still_growing ? WaitChain() : chain));
    }
  }
}

bool Monitor::has_arrived(int peer, const Stall& stall, TimePoint heard_since) const {
  const Sighting& sighting = bulletin_.of(peer);
  return stall.sequence > 0 && sighting.notes && sighting.notes->entered >= stall.sequence &&
         (sighting.heard_at >= heard_since || sighting.has_closed());
}

std::vector<int> Monitor::blockers_of(const Stall& stall, TimePoint now) const {
  std::set<int> blockers;
  for (const int peer : stall.peers) {
    if (has_arrived(peer, stall, now - between_comparisons - time_to_answer)) {
      const std::vector<int>& further = bulletin_.of(peer).notes->blockers;
      blockers.insert(further.begin(), further.end());
    } else if (!stall.any_will_do || !bulletin_.of(peer).left_at) {
      blockers.insert(peer);
    }
  }
  blockers.erase(bulletin_.members.rank());
  return blockers.empty() ? stall.peers : std::vector(blockers.begin(), blockers.end());
}

void Monitor::check_timeout(const Stall& stall, TimePoint now) {
  const Duration timeout = stall.own_timeout.value_or(timeout_);
  if (now - stall.since < timeout) {
    return;
  }
  // A roll call, since the ranks that we wait for may themselves be waiting.
  const std::vector<int> called = stall.sequence > 0 ? bulletin_.members.others() : stall.peers;
  if (roll_called_at_ < stall.since + timeout) {
    roll_called_at_ = now;
  }
  bool all_answered = true;
  for (const int peer : called) {
    bulletin_.ask(peer, now, roll_called_at_);
    const Sighting& sighting = bulletin_.of(peer);
    all_answered = all_answered && (sighting.heard_at >= roll_called_at_ || sighting.left_at ||
                                    peer == bulletin_.members.rank());
  }
  std::vector<int> missing = called;
  std::erase_if(missing, [&](int peer) {
    return has_arrived(peer, stall, roll_called_at_) ||
           (stall.any_will_do && bulletin_.of(peer).left_at);
  });
  const WaitChain chain =
      bulletin_.trace_waits(missing, roll_called_at_, Bulletin::Asking::all_at_once);
  const Duration patience = chain.is_still_growing ? time_to_answer * 9 / 5 : time_to_answer;
  if ((all_answered && chain.silent.empty()) || now - roll_called_at_ >= patience) {
    const Error error = explain_timeout(
        bulletin_, stall, timeout, missing.empty() ? stall.peers : missing, chain, roll_called_at_);
    adopt({error.code(), error.what(), error.ranks(), bulletin_.history.completed(), false,
           all_answered && !missing.empty()});
    act_at_once_ = true;
  }
}

}  // namespace hocket::detail
