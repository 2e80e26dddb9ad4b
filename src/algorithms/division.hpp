#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "algorithms/cutting.hpp"
#include "algorithms/topology.hpp"
#include "call/call.hpp"

namespace hocket::detail {

/// A run of a message whose elements all take one route between hosts.
struct Cell {
  static constexpr int no_owner = -1;

  int part = 0;
  Slice slice;
  int owner = no_owner;      ///< The one rank that has it, or that needs its sum.
  int holder = 0;            ///< The host that finishes its sum, or hands it out.
  int lane = 0;              ///< Picks the rank that handles it on each other host.
  std::size_t position = 0;  ///< In the whole message, once that is sorted by holder.
};

/// How much of `shares` each host should hold, so that the busiest port carries the least. A host
/// that holds an element hears of it from every other, or tells every other.
std::vector<std::size_t> quotas_for(std::span<const std::size_t> shares);

/// Shares a large message out among three hosts or more. The same on every rank.
///
/// Up to 127 hosts are one team, in which each deals with all the others. More form teams of 64,
/// the last with the rest as well, and a cell has a worker in each that stands between team and
/// holder.
class Division {
 public:
  /// A power of two, so that a team is one subtree of the reduction tree, or two if it is the last.
  static constexpr int team_size = 64;

  struct Team {
    int first = 0;
    int size = 0;
  };

  /// Whether `call` is large enough.
  static bool suits(const Call& call, const Topology& topology, const Medium& medium);

  Division(const Call& call, const Topology& topology, const Medium& medium);

  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }
  [[nodiscard]] int lanes() const { return lanes_; }
  /// Of the longest cell.
  [[nodiscard]] int chunks() const { return chunks_; }
  /// How many chunks a stage may have to run ahead of the next to keep a long link busy.
  [[nodiscard]] int chunks_in_flight() const { return chunks_in_flight_; }

  [[nodiscard]] int team_count() const { return static_cast<int>(borders_.size()); }
  [[nodiscard]] int team_of(int host) const { return std::min(host / team_size, team_count() - 1); }
  [[nodiscard]] Team team(int number) const;
  [[nodiscard]] int worker(int team, const Cell& cell) const;

 private:
  void deal(const Call& call, std::span<const std::size_t> shares, std::vector<std::size_t> quotas);
  void draw_borders(std::span<const std::size_t> quotas);
  void cut_at_borders();
  void cut_into_pieces(const Medium& medium, const Signature& signature);

  const Topology& topology_;
  std::size_t total_ = 0;
  int lanes_ = 1;
  int chunks_ = 1;
  int chunks_in_flight_ = 1;
  std::vector<Cell> cells_;
  /// By team: the position at which each member's work ends.
  std::vector<std::vector<std::size_t>> borders_;
};

}  // namespace hocket::detail
