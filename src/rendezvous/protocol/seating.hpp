#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rendezvous/protocol/messages.hpp"

namespace hocket::detail::meeting {

/// The leader's list of who has come, with the checks on it. It does no I/O.
class Seating {
 public:
  struct Seat {
    int visitor;  ///< In the lobby, or `leader`.
    Hello hello;
    std::optional<Listening> listening{};
  };
  static constexpr int leader = -1;

  explicit Seating(Hello own);

  /// Throws `rendezvous` if the newcomer does not fit with those who are here.
  void add(int visitor, Hello hello);
  /// Null if the visitor has no seat.
  Seat* find(int visitor);
  [[nodiscard]] bool is_full() const { return std::ssize(seats_) == seats_[0].hello.size; }
  /// In rank order once `assign_ranks` has run.
  [[nodiscard]] const std::vector<Seat>& seats() const { return seats_; }

  /// Gives the ranks that nobody asked for to those who asked for none, keeping hosts together.
  void assign_ranks();
  [[nodiscard]] std::vector<Placement> placements() const;
  /// Without the leader's address and the nonce.
  [[nodiscard]] Directory directory() const;

  /// Those who have not come or, once all have, those who are not yet listening.
  [[nodiscard]] std::vector<int> awaited_ranks() const;
  /// The same, as in "ranks 2, 3 (2 of 4 have come)".
  [[nodiscard]] std::string describe_awaited() const;

 private:
  std::vector<Seat> seats_;
  std::map<int, std::size_t> seat_of_visitor_;
  std::map<int, std::size_t> seat_of_rank_;
};

/// "rank 2 (node-b, pid 977)".
std::string describe(const Hello& hello);

/// Its rank, if it has one yet, for `Error::ranks()`.
std::vector<int> rank_of(const Hello& hello);

}  // namespace hocket::detail::meeting
