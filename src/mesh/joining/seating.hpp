#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "mesh/messages.hpp"

namespace hocket::detail::meeting {

/// Rank 0's list of who has come to a meeting, with the checks on it. It does no I/O. Every
/// application here has a claim.
class Seating {
 public:
  explicit Seating(Application own);

  /// Throws `rendezvous` if the guest does not fit with those who are here.
  void add(Application guest);
  /// Takes the addresses of one who has a seat, and now listens.
  void note_listening(const Peer& peer);
  [[nodiscard]] const Application& operator[](ProcessId id) const {
    return seats_[seat_of_process_.at(id)];
  }

  [[nodiscard]] bool is_full() const { return std::ssize(seats_) == size(); }
  [[nodiscard]] bool are_all_listening() const { return listening_ == size(); }
  /// Gives the ranks that nobody asked for to those who asked for none, keeping hosts together.
  void assign_ranks();
  /// By rank, once those are assigned.
  [[nodiscard]] std::vector<Peer> peers() const;

  /// Those who have not come or, once all have, those who are not yet listening.
  [[nodiscard]] std::vector<int> awaited_ranks() const;
  /// The same, as in "ranks 2, 3 (2 of 4 have come)".
  [[nodiscard]] std::string describe_awaited() const;

 private:
  [[nodiscard]] int size() const { return seats_.front().claim->size; }

  std::vector<Application> seats_;
  std::unordered_map<ProcessId, std::size_t> seat_of_process_;
  std::map<int, std::size_t> seat_of_rank_;
  int listening_ = 0;
};

/// "rank 2 (node-b, pid 977)".
std::string describe(const Application& guest);

/// Its rank, if it has one yet, for `Error::ranks()`.
std::vector<int> rank_of(const Application& guest);

}  // namespace hocket::detail::meeting
