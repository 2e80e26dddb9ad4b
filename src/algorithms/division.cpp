#include "algorithms/division.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

/// Bounds the connections of a rank on a small host, which works the lanes of larger ones.
constexpr int most_peers_per_rank = 128;

std::size_t total_of(const Call& call, int ranks) {
  if (has_one_part(call.signature.verb)) {
    return call.signature.count;
  }
  std::size_t total = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    total += call.per_rank_side().count(rank);
  }
  return total;
}

/// `total` in proportion to `weights`, as running sums.
std::vector<std::size_t> running_split(std::size_t total, const auto& weights) {
  const double all = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<std::size_t> ends;
  double so_far = 0;
  for (const auto weight : weights) {
    so_far +=
        all > 0 ? static_cast<double>(weight) / all : 1.0 / static_cast<double>(weights.size());
    ends.push_back(std::min<std::size_t>(std::llround(so_far * static_cast<double>(total)), total));
  }
  ends.back() = total;
  return ends;
}

std::size_t count_of(const Cell& cell) { return cell.slice.end - cell.slice.first; }

/// Takes the first `count` elements off `cell`.
Cell take_front(Cell& cell, std::size_t count) {
  Cell front = cell;
  cell.slice.first += count;
  cell.position += count;
  front.slice.end = cell.slice.first;
  return front;
}

}  // namespace

// With q held and s owned, a port carries (hosts - 1) q one way, and s - q more if others hold the
// rest of what it owns. The other way it carries all but the lesser of q and s. This finds the
// lowest load under which all is held, in integers so that every processor agrees.
std::vector<std::size_t> quotas_for(std::span<const std::size_t> shares) {
  const std::size_t hosts = shares.size();
  const std::size_t total = std::accumulate(shares.begin(), shares.end(), std::size_t{0});
  const auto quotas_under = [&](std::size_t load) {
    std::vector<std::size_t> quotas;
    for (const std::size_t share : shares) {
      quotas.push_back(load / (hosts - 1) >= share ? load / (hosts - 1)
                                                   : (load - std::min(load, share)) / (hosts - 2));
    }
    return quotas;
  };
  std::size_t low = total - std::ranges::min(shares);
  for (std::size_t high = total + hosts * hosts; low < high;) {
    const std::size_t load = std::midpoint(low, high);
    const std::vector<std::size_t> quotas = quotas_under(load);
    if (std::accumulate(quotas.begin(), quotas.end(), std::size_t{0}) >= total) {
      high = load;
    } else {
      low = load + 1;
    }
  }
  return quotas_under(low);
}

bool Division::suits(const Call& call, const Topology& topology, const Medium& medium) {
  const std::size_t bytes = total_of(call, topology.size()) * element_size(call.signature.dtype);
  return bytes > medium.small_message && bytes >= topology.host_count() * medium.least_per_host;
}

Division::Division(const Call& call, const Topology& topology, const Medium& medium)
    : topology_(topology),
      total_(total_of(call, topology.size())),
      borders_(std::max(topology.host_count() / team_size, 1)) {
  const Signature& signature = call.signature;
  const int hosts = topology.host_count();
  const std::size_t worthwhile =
      total_ * element_size(signature.dtype) / (hosts * medium.least_per_shard);
  const int lanes_per_rank = std::max(most_peers_per_rank / team(team_count() - 1).size, 1);
  lanes_ = std::min(topology.largest_host, topology.smallest_host * lanes_per_rank);
  lanes_ = static_cast<int>(std::clamp<std::size_t>(worthwhile, 1, lanes_));

  std::vector<std::size_t> shares(hosts);
  if (signature.verb == Verb::all_reduce) {
    std::ranges::copy(running_split(total_, std::vector(hosts, 1)), shares.begin());
    std::adjacent_difference(shares.begin(), shares.end(), shares.begin());
  } else if (has_one_part(signature.verb)) {
    shares[topology.host_of[signature.root]] = total_;
  } else {
    for (int rank = 0; rank < topology.size(); ++rank) {
      shares[topology.host_of[rank]] += call.per_rank_side().count(rank);
    }
  }
  const std::vector<std::size_t> quotas =
      signature.verb == Verb::all_reduce ? shares : quotas_for(shares);
  deal(call, shares, quotas);
  draw_borders(quotas);
  cut_at_borders();
  cut_into_pieces(medium, signature);
}

// A host holds what it owns as far as its quota goes. The rest fills the quotas of others.
void Division::deal(const Call& call, std::span<const std::size_t> shares,
                    std::vector<std::size_t> quotas) {
  const Signature& signature = call.signature;
  std::vector<Cell> surplus;
  if (has_one_part(signature.verb)) {
    const int owner = signature.verb == Verb::all_reduce ? Cell::no_owner : signature.root;
    surplus.push_back({0, {.end = total_, .whole = total_}, owner});
  }
  int lane = 0;
  for (int host = 0; !has_one_part(signature.verb) && host < topology_.host_count(); ++host) {
    const std::size_t quota = quotas[host];
    const std::size_t share = shares[host];
    for (const int rank : topology_.hosts[host]) {
      const std::size_t count = call.per_rank_side().count(rank);
      Cell rest{rank, {.end = count, .whole = count}, rank, host, lane++ % lanes_};
      // A sliver is not worth a second hop. An empty cell stays, as it still checks the call.
      const std::size_t kept = share - std::min(share, quota) <= share / 128
                                   ? count
                                   : running_split(count, std::array{quota, share - quota}).front();
      if (kept > 0 || count == 0) {
        cells_.push_back(take_front(rest, kept));
      }
      if (kept < count) {
        surplus.push_back(rest);
      }
      quotas[host] -= std::min(quotas[host], kept);
    }
  }

  std::size_t left = 0;
  for (const Cell& cell : surplus) {
    left += count_of(cell);
  }
  const std::vector<std::size_t> ends = running_split(left, quotas);
  std::size_t dealt = 0;
  for (Cell& rest : surplus) {
    while (count_of(rest) > 0) {
      const auto end = std::ranges::upper_bound(ends, dealt);
      Cell held = take_front(rest, std::min(count_of(rest), *end - dealt));
      held.holder = static_cast<int>(end - ends.begin());
      dealt += count_of(held);
      for (int lanes = has_one_part(signature.verb) ? lanes_ : 1; lanes > 0; --lanes) {
        cells_.push_back(take_front(held, count_of(held) / lanes));
        ++held.lane;
      }
    }
  }

  std::ranges::stable_sort(cells_, {}, &Cell::holder);
  std::size_t position = 0;
  for (Cell& cell : cells_) {
    cell.position = std::exchange(position, position + count_of(cell));
  }
}

void Division::draw_borders(std::span<const std::size_t> quotas) {
  for (int number = 0; team_count() > 1 && number < team_count(); ++number) {
    const auto [first, size] = team(number);
    borders_[number] = running_split(total_, quotas.subspan(first, size));
  }
}

void Division::cut_at_borders() {
  std::set<std::size_t> borders;
  for (const std::vector<std::size_t>& of_team : borders_) {
    borders.insert(of_team.begin(), of_team.end());
  }
  for (Cell& rest : std::exchange(cells_, {})) {
    for (auto border = borders.upper_bound(rest.position);
         border != borders.end() && *border < rest.position + count_of(rest); ++border) {
      cells_.push_back(take_front(rest, *border - rest.position));
    }
    cells_.push_back(rest);
  }
}

// All cells have about as many pieces, so that every round loads every port alike.
void Division::cut_into_pieces(const Medium& medium, const Signature& signature) {
  const std::size_t partial = partial_element_size(signature.dtype, signature.op);
  // Between hosts of one rank only the sums of teams are partial, and a message has room for twice
  // a piece.
  const std::size_t width =
      topology_.largest_host > 1 ? partial : std::max(element_size(signature.dtype), partial / 2);
  const std::size_t longest = count_of(std::ranges::max(cells_, {}, count_of));
  const std::size_t piece = medium.piece_in_turn(longest * width, lanes_) / width;
  const std::size_t chunks = divide_up(longest, piece);
  for (Cell& cell : cells_) {
    cell.slice.piece = cell.slice.stride = std::max(divide_up(count_of(cell), chunks), piece / 4);
  }
  chunks_ = static_cast<int>(chunks);
  chunks_in_flight_ = static_cast<int>(
      std::min(divide_up(medium.longest_flight, divide_up(total_ * width, chunks)), chunks));
}

Division::Team Division::team(int number) const {
  const int first = number * team_size;
  return {first, number + 1 < team_count() ? team_size : topology_.host_count() - first};
}

int Division::worker(int team, const Cell& cell) const {
  if (team_count() == 1) {
    return cell.holder;
  }
  const std::vector<std::size_t>& borders = borders_[team];
  const auto end = std::ranges::upper_bound(borders, std::min(cell.position, total_ - 1));
  return (team * team_size) + static_cast<int>(end - borders.begin());
}

}  // namespace hocket::detail
