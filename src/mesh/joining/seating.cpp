#include "mesh/joining/seating.hpp"

#include <set>
#include <tuple>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::detail::meeting {

namespace {

constexpr std::string_view advice_on_clashes =
    "if they belong to different jobs, give each job its own port, file or HOCKET_SECRET";

template <class Value>
void require_agreement(std::string_view what, const Application& first, const Value& first_value,
                       const Application& second, const Value& second_value) {
  if (first_value != second_value) {
    std::vector<int> ranks = rank_of(second);
    ranks.push_back(0);
    throw make_error(ErrorCode::rendezvous,
                     fmt::format("ranks disagree on {}\n  {}: {}\n  {}: {}", what, describe(first),
                                 first_value, describe(second), second_value),
                     ranks);
  }
}

}  // namespace

std::string describe(const Application& guest) {
  return fmt::format("{} ({}, pid {})",
                     guest.claim->rank ? fmt::format("rank {}", *guest.claim->rank) : "a process",
                     guest.peer.host_name, guest.peer.pid);
}

std::vector<int> rank_of(const Application& guest) {
  return guest.claim->rank ? std::vector{*guest.claim->rank} : std::vector<int>{};
}

Seating::Seating(Application own) : seat_of_process_{{own.peer.id, 0}}, seat_of_rank_{{0, 0}} {
  own.claim->rank = 0;
  seats_.push_back(std::move(own));
}

void Seating::add(Application guest) {
  const Application& own = seats_.front();
  const std::optional<int> rank = guest.claim->rank;
  require_agreement("the world size", own, size(), guest, guest.claim->size);
  require_agreement("the channel", own, to_string(own.channel), guest, to_string(guest.channel));
  require_agreement("HOCKET_ENCRYPT", own, to_string(own.encryption), guest,
                    to_string(guest.encryption));
  if (rank && seat_of_rank_.contains(*rank)) {
    throw make_error(
        ErrorCode::rendezvous,
        fmt::format("two processes claim to be rank {}\n  {}\n  {}\n  {}", *rank,
                    describe(seats_[seat_of_rank_[*rank]]), describe(guest), advice_on_clashes),
        {*rank});
  }
  if (is_full() || rank.value_or(0) < 0 || rank.value_or(0) >= size()) {
    fail(ErrorCode::rendezvous, "{} has no place among the {} ranks that came; {}", describe(guest),
         size(), advice_on_clashes);
  }
  if (rank) {
    seat_of_rank_[*rank] = seats_.size();
  }
  seat_of_process_[guest.peer.id] = seats_.size();
  seats_.push_back(std::move(guest));
}

void Seating::note_listening(const Peer& peer) {
  Peer& seated = seats_[seat_of_process_.at(peer.id)].peer;
  seated.tcp_address = peer.tcp_address;
  seated.more_tcp_addresses = peer.more_tcp_addresses;
  seated.unix_address = peer.unix_address;
  ++listening_;
}

void Seating::assign_ranks() {
  // Sorted so that rank 0's host comes first.
  std::set<std::tuple<bool, std::uint64_t, std::size_t>> unranked;
  for (std::size_t index = 0; index < seats_.size(); ++index) {
    if (const Application& guest = seats_[index]; !guest.claim->rank) {
      unranked.emplace(guest.peer.host != seats_.front().peer.host, guest.peer.host, index);
    }
  }
  int rank = 0;
  for (const auto& [is_elsewhere, host, index] : unranked) {
    while (seat_of_rank_.contains(rank)) {
      ++rank;
    }
    seats_[index].claim->rank = rank;
    seat_of_rank_[rank] = index;
  }
}

std::vector<Peer> Seating::peers() const {
  std::vector<Peer> peers;
  for (const auto& [rank, index] : seat_of_rank_) {
    peers.emplace_back(seats_[index].peer).world_rank = rank;
  }
  return peers;
}

std::vector<int> Seating::awaited_ranks() const {
  std::vector<int> ranks;
  if (seat_of_rank_.size() < seats_.size()) {
    return ranks;  // The missing have no numbers yet.
  }
  for (int rank = 0; rank < size(); ++rank) {
    const auto seat = seat_of_rank_.find(rank);
    if (seat == seat_of_rank_.end() ||
        (is_full() && seats_[seat->second].peer.tcp_address.port() == 0)) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

std::string Seating::describe_awaited() const {
  const std::vector<int> ranks = awaited_ranks();
  if (is_full()) {
    return fmt::format("{}, which came but stopped responding", describe_ranks(ranks));
  }
  return fmt::format("{}, which never started or cannot reach rank 0 ({} of {} came)",
                     ranks.empty() ? "some ranks" : describe_ranks(ranks), seats_.size(), size());
}

}  // namespace hocket::detail::meeting
