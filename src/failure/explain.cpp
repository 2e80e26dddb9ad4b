#include "failure/explain.hpp"

#include <algorithm>
#include <span>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t most_ranks_listed = 8;

std::string last_calls_line(const Bulletin& bulletin, int rank) {
  const std::optional<Notes>& notes = bulletin.of(rank).notes;
  if (rank != bulletin.members.rank() && (!notes || notes->last_calls.empty())) {
    return {};
  }
  return fmt::format(
      "\n  last calls of rank {}: {}", rank,
      rank == bulletin.members.rank() ? bulletin.history.describe_last_calls() : notes->last_calls);
}

std::string line_for_each(std::span<const int> ranks, const auto& line_for) {
  std::string lines;
  for (const int rank : ranks.first(std::min(ranks.size(), most_ranks_listed))) {
    lines += line_for(rank);
  }
  if (ranks.size() > most_ranks_listed) {
    lines += fmt::format("\n  and {}", describe_ranks(ranks.subspan(most_ranks_listed)));
  }
  return lines;
}

std::string how_it_left(const Sighting& sighting) {
  if (sighting.has_closed()) {
    return fmt::format("closed the group or exited after {} collectives",
                       sighting.notes->completed);
  }
  return sighting.departure == Departure::exited
             ? "exited without joining the group"
             : "has ended, or a firewall rejects connections to it";
}

std::string why_it_is_missing(const Sighting& sighting, const Stall& stall, TimePoint asked_at) {
  if (sighting.left_at) {
    return how_it_left(sighting);
  }
  const std::string setback =
      sighting.last_setback == 0
          ? ""
          : fmt::format(" (connecting to it failed: {})", errno_text(sighting.last_setback));
  if (!sighting.notes || sighting.heard_at < asked_at) {
    return diagnosis::silent + setback;
  }
  if (sighting.notes->standing == Notes::Standing::not_joined) {
    return "is late: it is alive, but has not joined this group";
  }
  if (stall.sequence > 0 && sighting.notes->entered >= stall.sequence) {
    return "made the same call, but no data gets through" + setback;
  }
  return "is late: it is alive, but has not made the matching call" + setback;
}

std::string describe_process(const Members& members, int process) {
  return members.contains(process)
             ? members.describe(members.rank_of(process))
             : Members::describe_outsider(members.mesh()->registry()[process]);
}

/// Whether the ranks that a call needs are themselves waiting, so that the cause lies further on.
bool leads_further(const Members& members, const std::vector<int>& culprits,
                   const WaitChain& chain) {
  return !chain.reached_from.empty() && culprits != std::vector{members.rank()} &&
         !std::ranges::is_permutation(members.to_processes(culprits), chain.ends);
}

std::string describe_chain(const Bulletin& bulletin, const WaitChain& chain) {
  const Members& members = bulletin.members;
  std::string text;
  if (chain.is_cycle()) {
    text = fmt::format("\n  {}",
                       chain.is_one_collective() ? diagnosis::broken_link : diagnosis::deadlock);
  }
  for (std::size_t shown = 0; const auto& [rank, wait] : chain.links) {
    if (shown++ == most_ranks_listed) {
      text += fmt::format("\n  and {} more", chain.links.size() - most_ranks_listed);
      break;
    }
    text += fmt::format("\n  {} waits in {}{}", describe_process(members, rank), wait.call,
                        wait.group == members.name() ? "" : " of group \"" + wait.group + '"');
  }
  return text + line_for_each(chain.ends, [&](int rank) {
           return fmt::format(
               "\n  {} {}{}", describe_process(members, rank),
               std::ranges::count(chain.silent, rank) > 0 ? diagnosis::silent : diagnosis::late,
               members.contains(rank) ? last_calls_line(bulletin, members.rank_of(rank)) : "");
         });
}

/// In the group's numbering. A rank outside it is stood for by the member that waits for it.
std::vector<int> ranks_to_blame(const Members& members, const WaitChain& chain) {
  std::vector<int> ranks = chain.ends;
  if (ranks.empty()) {
    std::ranges::transform(chain.links, std::back_inserter(ranks), &WaitChain::Link::rank);
  }
  for (int& rank : ranks) {
    while (!members.contains(rank)) {
      rank = chain.reached_from.at(rank).value();
    }
    rank = members.rank_of(rank);
  }
  return ranks;
}

}  // namespace

Disagreement disagreement_between(int peer, const Record& own, const Record& theirs) {
  std::string subject = fmt::format("collective {}", own.sequence);
  if (own.digest != theirs.digest && own.signature == theirs.signature) {
    subject = (own.signature.traits & trait::uneven) != 0 ? "the sizes of the parts in " + subject
                                                          : "a call before " + subject;
  }
  return {peer, subject, describe(own.signature) + describe(own.dims),
          describe(theirs.signature) + describe(theirs.dims)};
}

Error explain_mismatch(const Bulletin& bulletin, const Disagreement& disagreement) {
  const Members& members = bulletin.members;
  std::vector sides{std::pair(members.rank(), &disagreement.own_call),
                    std::pair(disagreement.peer, &disagreement.their_call)};
  if (sides[0].first > sides[1].first) {
    std::swap(sides[0], sides[1]);
  }
  const std::size_t width =
      std::max(members.describe(sides[0].first).size(), members.describe(sides[1].first).size()) +
      1;
  std::string text =
      fmt::format("ranks disagree on {} of group \"{}\"", disagreement.subject, members.name());
  for (const auto& [rank, call] : sides) {
    text += fmt::format("\n  {:<{}} {}", members.describe(rank) + ":", width, *call);
  }
  text += last_calls_line(bulletin, sides[0].first);
  if (sides[1].first != sides[0].first) {
    text += last_calls_line(bulletin, sides[1].first);
  }
  return make_error(ErrorCode::mismatch, text, {members.rank(), disagreement.peer});
}

Error explain_death(const Bulletin& bulletin, int peer) {
  const Members& members = bulletin.members;
  return make_error(
      ErrorCode::peer_failed,
      fmt::format("{} of group \"{}\" died: it crashed, was killed or called _exit{}{}",
                  members.describe(peer), members.name(), last_calls_line(bulletin, peer),
                  last_calls_line(bulletin, members.rank())),
      {peer});
}

Error explain_absence(const Bulletin& bulletin, const std::vector<int>& peers,
                      const std::string& call) {
  const Members& members = bulletin.members;
  const std::string lines = line_for_each(peers, [&](int peer) {
    return fmt::format("\n  {} {}{}", members.describe(peer), how_it_left(bulletin.of(peer)),
                       last_calls_line(bulletin, peer));
  });
  return make_error(
      ErrorCode::peer_failed,
      fmt::format("{} left group \"{}\", and rank {} needs {} for {}{}{}", describe_ranks(peers),
                  members.name(), members.rank(), peers.size() == 1 ? "it" : "one of them", call,
                  lines, last_calls_line(bulletin, members.rank())),
      peers);
}

Error explain_broken_link(const Bulletin& bulletin, int peer, std::string_view reason) {
  const Members& members = bulletin.members;
  return make_error(
      ErrorCode::system,
      fmt::format("the connection from {} to {} in group \"{}\" broke{}: {}",
                  members.describe(members.rank()), members.describe(peer), members.name(),
                  bulletin.of(peer).left_at ? "" : ", though both are alive", reason),
      {members.rank(), peer});
}

Error explain_lost_host(const Bulletin& bulletin, int peer, Duration host_timeout) {
  const Members& members = bulletin.members;
  std::vector<int> lost;
  for (const int rank : members.others()) {
    if (members.peer(rank).host == members.peer(peer).host && !bulletin.of(rank).left_at) {
      lost.push_back(rank);
    }
  }
  return make_error(
      ErrorCode::timeout,
      fmt::format("group \"{}\" has lost {}: the host of {} has not answered {} for {} "
                  "(HOCKET_HOST_TIMEOUT), so that host or the link to it is down{}",
                  members.name(), describe_ranks(lost), members.describe(peer),
                  members.describe(members.rank()), describe_duration(host_timeout),
                  last_calls_line(bulletin, members.rank())),
      lost);
}

Error explain_losses_in_grow(const Bulletin& bulletin, const std::vector<int>& survivors) {
  const Members& members = bulletin.members;
  std::vector<int> lost = members.others();
  std::erase_if(lost, [&](int rank) { return std::ranges::binary_search(survivors, rank); });
  const std::string lines = line_for_each(lost, [&](int rank) {
    return fmt::format("\n  {} has ended or fallen silent", members.describe(rank));
  });
  return make_error(
      bulletin.cause->code == ErrorCode::timeout ? ErrorCode::timeout : ErrorCode::peer_failed,
      fmt::format("group \"{}\" lost {} during grow(); shrink() goes on with the rest{}",
                  members.name(), describe_ranks(lost), lines),
      lost);
}

Error explain_stuck_callback(const Bulletin& bulletin, Duration timeout) {
  const Members& members = bulletin.members;
  return make_error(
      ErrorCode::timeout,
      fmt::format("{} of group \"{}\" has been in an on_complete callback for its timeout of "
                  "{}, which holds up the later requests and their callbacks",
                  members.describe(members.rank()), members.name(), describe_duration(timeout)),
      {members.rank()});
}

std::string explain_unreceived(const Bulletin& bulletin, const std::vector<Transfer>& sends) {
  constexpr std::size_t most_shown = 3;
  const Members& members = bulletin.members;
  std::string text = fmt::format(
      "rank {} closed group \"{}\" with {} that it never received", members.rank(), members.name(),
      sends.size() == 1 ? "a message" : fmt::format("{} messages", sends.size()));
  for (const Transfer& send : std::span(sends).first(std::min(sends.size(), most_shown))) {
    text += fmt::format("\n  {}: {}", members.describe(send.peer),
                        describe(send.signature, members.rank()));
  }
  return text;
}

Error explain_abort(const Bulletin& bulletin) {
  const Members& members = bulletin.members;
  return make_error(ErrorCode::aborted,
                    fmt::format("{} aborted group \"{}\"{}", members.describe(members.rank()),
                                members.name(), last_calls_line(bulletin, members.rank())),
                    {members.rank()});
}

Error explain_timeout(const Bulletin& bulletin, const Stall& stall, Duration timeout,
                      const std::vector<int>& culprits, const WaitChain& chain,
                      TimePoint asked_at) {
  const Members& members = bulletin.members;
  const auto line_for_culprit = [&](int peer) {
    if (peer == members.rank()) {
      return fmt::format("\n  {} waits for a message from itself", members.describe(peer));
    }
    return fmt::format("\n  {} {}{}", members.describe(peer),
                       why_it_is_missing(bulletin.of(peer), stall, asked_at),
                       last_calls_line(bulletin, peer));
  };
  const bool is_further = leads_further(members, culprits, chain);
  const std::string lines =
      is_further ? describe_chain(bulletin, chain) : line_for_each(culprits, line_for_culprit);
  return make_error(ErrorCode::timeout,
                    fmt::format("rank {} of group \"{}\" reached its timeout of {} in {}{}{}",
                                members.rank(), members.name(), describe_duration(timeout),
                                stall.call, lines, last_calls_line(bulletin, members.rank())),
                    is_further ? ranks_to_blame(members, chain) : culprits);
}

std::string explain_long_wait(const Bulletin& bulletin, const Stall& stall, Duration waited,
                              Duration timeout, const std::vector<int>& culprits,
                              const WaitChain& chain) {
  const Members& members = bulletin.members;
  std::string whom = "any rank";
  if (!stall.any_will_do) {
    whom = culprits.size() == 1 ? members.describe(culprits[0]) : describe_ranks(culprits);
  }
  return fmt::format(
      "rank {} of group \"{}\" has been waiting {} for {} in {}; it gives up after {}{}",
      members.rank(), members.name(), describe_duration(waited), whom, stall.call,
      describe_duration(timeout), describe_chain(bulletin, chain));
}

}  // namespace hocket::detail
