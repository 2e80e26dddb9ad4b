#include "failure/survivor_vote.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::detail {

namespace {

constexpr Duration heartbeat = std::chrono::milliseconds(250);
/// Also all that a rank gets if the group failed by timing out on it.
constexpr Duration least_patience = std::chrono::seconds(2);
/// Nobody is taken for silent without this long to answer, however late it is first asked.
constexpr Duration least_notice = std::chrono::seconds(1);

bool holds_rank(const std::vector<int>& ranks, int rank) {
  return std::find(ranks.begin(), ranks.end(), rank) != ranks.end();
}

}  // namespace

SurvivorVote::SurvivorVote(Bulletin& bulletin, Duration timeout, Terms terms)
    : bulletin_(bulletin), timeout_(std::max(timeout, least_patience)), terms_(std::move(terms)) {}

bool SurvivorVote::is_gone(int peer) const {
  return bulletin_.of(peer).left_at || holds_rank(terms_.excluded, peer);
}

bool SurvivorVote::may_yet_come(int peer, TimePoint now) {
  const bool is_just_asked =
      now - first_asked_at_.try_emplace(peer, now).first->second < least_notice;
  const Sighting& sighting = bulletin_.of(peer);
  const Cause& cause = *bulletin_.cause;
  const bool is_named = cause.code == ErrorCode::timeout && holds_rank(cause.ranks, peer);
  const bool is_voting = sighting.notes && sighting.notes->follows;
  const Duration unheard_for = now - std::max(started_, sighting.heard_at);
  const Duration awaited_for = is_voting ? unheard_for : now - started_;
  // One whose host seemed lost gets its full time for as long as it answers.
  const bool has_failed_us = sighting.is_host_silent || (is_named && cause.is_lost_host)
                                 ? unheard_for >= least_patience
                                 : is_named && awaited_for >= least_patience;
  return !is_gone(peer) && (is_just_asked || (!has_failed_us && awaited_for < timeout_));
}

void SurvivorVote::follow(int leader, TimePoint now) {
  const bool is_news = std::exchange(bulletin_.follows, leader) != leader;
  bulletin_.ask(leader, now, is_news ? TimePoint::max() : now - heartbeat);
  // A lost host is a run of silent ranks, so ask as many ahead as have been passed over.
  for (int next = leader + 1;
       is_news && has_met_silence_ && next < std::min(2 * leader, bulletin_.members.rank());
       ++next) {
    if (first_asked_at_.try_emplace(next, now).second) {
      bulletin_.ask(next, now);
    }
  }
}

std::optional<Decision> SurvivorVote::advance(TimePoint now) {
  if (bulletin_.decision) {
    return settle_on(*bulletin_.decision);
  }
  for (int leader = bulletin_.follows.value_or(0); leader < bulletin_.members.rank(); ++leader) {
    const std::optional<Notes>& notes = bulletin_.of(leader).notes;
    if (notes && notes->decision) {
      return settle_on(*notes->decision);
    }
    if (may_yet_come(leader, now)) {
      follow(leader, now);
      return std::nullopt;
    }
    has_met_silence_ = has_met_silence_ || !is_gone(leader);
  }
  bulletin_.follows = bulletin_.members.rank();
  return lead(now);
}

std::optional<Decision> SurvivorVote::lead(TimePoint now) {
  const int self = bulletin_.members.rank();
  std::vector<int> present;
  std::vector<int> silent;
  bool undecided = false;
  for (int rank = 0; rank < bulletin_.members.size(); ++rank) {
    const Sighting& sighting = bulletin_.of(rank);
    if (sighting.notes && sighting.notes->decision) {
      return settle_on(*sighting.notes->decision);
    }
    if (is_gone(rank)) {
      continue;
    }
    const int its_leader = sighting.notes ? sighting.notes->follows.value_or(-1) : -1;
    if (rank == self || its_leader == self) {
      present.push_back(rank);
    } else if (its_leader < self && may_yet_come(rank, now)) {
      bulletin_.ask(rank, now, now - heartbeat);
      undecided = true;
    } else {
      silent.push_back(rank);
    }
  }
  if (undecided) {
    return std::nullopt;
  }
  const std::size_t against = silent.size() + terms_.unproved;
  if (present.size() < against ||
      (present.size() == against && (terms_.unproved > 0 || present.front() > silent.front()))) {
    throw make_error(
        ErrorCode::timeout,
        fmt::format("cannot shrink group \"{}\" without a majority: only {} came, and {} may "
                    "be carrying on beyond a partition",
                    bulletin_.members.name(), describe_ranks(present),
                    silent.empty() ? "those left out before" : describe_ranks(silent)),
        silent);
  }
  return settle_on({std::move(present), terms_.newcomers, std::move(silent)});
}

Decision SurvivorVote::settle_on(Decision decision) {
  // The farewell that follows carries this to every rank that has been in touch.
  bulletin_.decision = decision;
  const std::vector<int>& survivors = decision.survivors;
  const int self = bulletin_.members.rank();
  if (!holds_rank(survivors, self)) {
    throw make_error(
        ErrorCode::timeout,
        fmt::format("rank {} came too late to shrink group \"{}\": {} went on without it", self,
                    bulletin_.members.name(), describe_ranks(survivors)),
        {self});
  }
  if (const auto kept = std::ranges::find_first_of(survivors, terms_.excluded);
      kept != survivors.end()) {
    throw make_error(ErrorCode::mismatch,
                     fmt::format("ranks disagree on whether rank {} stays in group \"{}\"", *kept,
                                 bulletin_.members.name()),
                     {self});
  }
  return decision;
}

}  // namespace hocket::detail
