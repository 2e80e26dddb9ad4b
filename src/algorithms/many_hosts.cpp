// Large collectives on three hosts or more, where the ports are the limit. A cell's operands travel
// unsummed to the host that holds it, so the route is free while the order stays the tree's.
// Spreading is the same route backwards:
//
//     a host's ranks - the host - its team's worker - the holder - a courier - the owner
//
// Most cells skip most of these. In a team, hosts take turns so that each port has one sender at a
// time.

#include <algorithm>
#include <array>
#include <utility>

#include "algorithms/algorithms.hpp"
#include "algorithms/division.hpp"
#include "kernels/reduce.hpp"

namespace hocket::detail {

namespace {

class Router {
 public:
  Router(const Problem& problem, PlanBuilder& plan)
      : topology_(problem.topology),
        rank_(problem.rank),
        host_(topology_.host_of[rank_]),
        division_(problem.call, topology_, problem.cutter.medium()),
        in_host_(Tree::within_host(topology_, rank_)),
        plan_(plan) {
    const auto own = static_cast<int>(topology_.hosts[host_].size());
    const Signature& signature = problem.call.signature;
    const bool is_root = signature.root == rank_ &&
                         (signature.verb == Verb::reduce || signature.verb == Verb::broadcast);
    plan.set_share_of_port(is_root ? 1 : 1.0 / std::min(own, division_.lanes()));
  }

  [[nodiscard]] const Division& division() const { return division_; }

  /// Sums the input into the output of the owner, or else of the holder. Returns the last stage.
  int sum(const Cell& cell) {
    int stage = in_host_.height_of_tallest_host();
    stage += stage > 0 ? division_.chunks_in_flight() : 0;
    const Place own = sum_in_host(cell, stage);
    const int last = stage + (has_teams() ? relay_lag() : 0);
    if (agent(host_, cell) != rank_) {
      return last;
    }
    const bool is_relayed = cell.owner != Cell::no_owner && cell.holder != home_of(cell);
    const Place result = is_relayed && cell.holder == host_
                             ? plan_.staging(cell.slice, last, last + relay_lag())
                             : Place::output();
    std::vector<Source> operands = collect_from_team(cell, stage, own);
    if (has_teams()) {
      operands = collect_from_workers(cell, stage, operands);
    }
    if (cell.holder == host_) {
      reduce(last, cell, std::move(operands), result);
    }
    if (is_relayed) {
      deliver(cell, last, result);
    }
    return last;
  }

  /// Copies from `source` at the owner, or else from the holder's output, to every other output.
  void spread(const Cell& cell, int stage, Place source) {
    const Place output = Place::output(cell.part);
    const int team = division_.team_of(host_);
    const bool is_owned = cell.owner != Cell::no_owner;
    const std::array route{is_owned ? home_of(cell) : cell.holder,
                           is_owned ? courier_of(cell) : cell.holder, cell.holder};
    const Place own = rank_ == cell.owner ? source : output;
    const auto is_on_route = [&](int host) { return std::ranges::count(route, host) > 0; };

    for (std::size_t hop = 1; hop < route.size(); ++hop) {
      pass(stage, cell, route[hop - 1], route[hop], own, output);
      stage += route[hop - 1] != route[hop] ? relay_lag() : 0;
    }
    if (has_teams()) {
      for (int each = 0; each < division_.team_count(); ++each) {
        if (const int worker = division_.worker(each, cell); !is_on_route(worker)) {
          pass(stage, cell, cell.holder, worker, own, output);
        }
      }
      stage += relay_lag();
    }
    const int worker = division_.worker(team, cell);
    for_members(team, worker, [&](int member) {
      if (!is_on_route(member)) {
        pass(stage, cell, worker, member, own, output);
      }
    });
    in_host_.spread_down(plan_, cell.slice, in_host_.anchored_at(agent(host_, cell)), stage + 1,
                         output, own);
  }

 private:
  [[nodiscard]] bool has_teams() const { return division_.team_count() > 1; }
  [[nodiscard]] int home_of(const Cell& cell) const { return topology_.host_of[cell.owner]; }
  /// The lag between two hops. A port may idle for as long at the start, so it is a small share.
  [[nodiscard]] int relay_lag() const {
    return std::clamp(division_.chunks() / 32, 1, division_.chunks_in_flight());
  }

  /// The rank that handles `cell` for `host`.
  [[nodiscard]] int agent(int host, const Cell& cell) const {
    const std::vector<int>& ranks = topology_.hosts[host];
    return cell.owner != Cell::no_owner && home_of(cell) == host ? cell.owner
                                                                 : ranks[cell.lane % ranks.size()];
  }

  /// Saves an owner from being connected to every holder. The owner's team and the last have the
  /// most to carry already, so it is of another.
  [[nodiscard]] int courier_of(const Cell& cell) const {
    if (division_.team_count() < 3 || cell.holder == home_of(cell)) {
      return cell.holder;
    }
    return division_.worker(division_.team_of(home_of(cell)) == 0 ? 1 : 0, cell);
  }

  /// Visits the members of a team whose exchange with `worker` concerns this host.
  void for_members(int team, int worker, const auto& visit) const {
    const auto [first, size] = division_.team(team);
    for (int member = first; worker == host_ && member < first + size; ++member) {
      visit(member);
    }
    if (worker != host_) {
      visit(host_);
    }
  }

  void pass(int stage, const Cell& cell, int from_host, int to_host, Place from, Place into) {
    if (from_host == to_host) {
      return;
    }
    const int team = division_.team_of(from_host);
    const int circle =
        team == division_.team_of(to_host) ? division_.team(team).size : topology_.host_count();
    const int turn = turn_for((to_host - from_host + circle) % circle, circle);
    if (rank_ == agent(from_host, cell)) {
      plan_.send_in_turn(stage, turn, cell.slice, from, agent(to_host, cell));
    } else if (rank_ == agent(to_host, cell)) {
      plan_.receive_in_turn(stage, turn, cell.slice, agent(from_host, cell), into);
    }
  }

  Place sum_in_host(const Cell& cell, int read_in) {
    const Place input = Place::input(cell.part);
    if (topology_.hosts[host_].size() == 1) {
      return input;
    }
    const int collector = agent(host_, cell);
    const Place sum =
        collector == rank_ ? plan_.scratch(cell.slice, in_host_.height() - 1, read_in) : input;
    in_host_.reduce_up(plan_, cell.slice, in_host_.anchored_at(collector), input, sum);
    return sum;
  }

  /// At the worker, returns the operand of each member.
  std::vector<Source> collect_from_team(const Cell& cell, int stage, Place own) {
    const int team = division_.team_of(host_);
    const int worker = division_.worker(team, cell);
    std::vector<Source> operands;
    for_members(team, worker, [&](int member) {
      Place arrived = own;
      if (member != host_) {
        arrived = topology_.hosts[member].size() > 1 ? plan_.scratch(cell.slice, stage, stage)
                                                     : plan_.staging(cell.slice, stage, stage);
      }
      pass(stage, cell, member, worker, own, arrived);
      operands.push_back(Source::local(arrived));
    });
    return operands;
  }

  /// At the holder, returns the sum of each subtree that a team has.
  std::vector<Source> collect_from_workers(const Cell& cell, int stage,
                                           const std::vector<Source>& of_team) {
    const int next = stage + relay_lag();
    std::vector<Source> sums;
    for (int first = 0; first < topology_.host_count(); first += Division::team_size) {
      const int team = division_.team_of(first);
      const int worker = division_.worker(team, cell);
      if (worker != host_ && cell.holder != host_) {
        continue;
      }
      const Place sum = plan_.scratch(cell.slice, worker == host_ ? stage : next, next);
      if (worker == host_) {
        const auto begin = of_team.begin() + (first - division_.team(team).first);
        const auto count = std::min<std::ptrdiff_t>(Division::team_size, of_team.end() - begin);
        reduce(stage, cell, {begin, begin + count}, sum);
      }
      pass(next, cell, worker, cell.holder, sum, sum);
      sums.push_back(Source::local(sum));
    }
    return sums;
  }

  /// A kernel takes only so many operands. Aligned runs of that many are subtrees.
  void reduce(int stage, const Cell& cell, std::vector<Source> operands, Place into) {
    while (operands.size() > max_operands) {
      const std::vector<Source> all = std::exchange(operands, {});
      for (auto first = all.begin(); first != all.end();) {
        const auto end = first + std::min<std::ptrdiff_t>(max_operands, all.end() - first);
        operands.push_back(Source::local(plan_.scratch(cell.slice, stage, stage)));
        plan_.reduce_after_turns(stage, cell.slice, {first, end}, operands.back().place);
        first = end;
      }
    }
    plan_.reduce_after_turns(stage, cell.slice, std::move(operands), into);
  }

  void deliver(const Cell& cell, int stage, Place result) {
    const int courier = courier_of(cell);
    if (courier != cell.holder) {
      stage += relay_lag();
      const Place held =
          courier == host_ ? plan_.staging(cell.slice, stage, stage + relay_lag()) : result;
      pass(stage, cell, cell.holder, courier, result, held);
      result = held;
    }
    pass(stage + relay_lag(), cell, courier, home_of(cell), result, Place::output());
  }

  const Topology& topology_;
  int rank_;
  int host_;
  Division division_;
  Tree in_host_;
  PlanBuilder& plan_;
};

}  // namespace

void plan_on_many_hosts(const Problem& problem, PlanBuilder& plan) {
  const Verb verb = problem.call.signature.verb;
  Router router(problem, plan);
  for (const Cell& cell : router.division().cells()) {
    if (verb == Verb::all_reduce) {
      const int summed = router.sum(cell);
      router.spread(cell, summed + router.division().chunks_in_flight(), Place::output());
    } else if (reduces(verb)) {
      router.sum(cell);
    } else if (verb == Verb::broadcast) {
      router.spread(cell, 0, Place::output());
    } else {
      if (cell.owner == problem.rank) {
        plan.copy(0, cell.slice, Place::input(), Place::output(cell.part));
      }
      router.spread(cell, 0, Place::input());
    }
  }
}

}  // namespace hocket::detail
