// Prefix reductions, by recursive doubling. In stage d a rank meets the one whose number differs in
// bit d. Each knows the total of its own block of 2^d ranks, and the upper one puts the lower's in
// front of its prefix. Those blocks are the subtrees of the fixed tree over ranks 0 to i.

#include <bit>
#include <optional>
#include <utility>

#include "algorithms/algorithms.hpp"

namespace hocket::detail {

namespace {

/// Whether the total of the block of 2^stage ranks that holds `rank` is of use: whether that block
/// is whole and has any rank above it. All its ranks come to one answer.
bool needs_total(int rank, int stage, int size) { return (((rank >> stage) + 1) << stage) < size; }

}  // namespace

void plan_scan(const Problem& problem, PlanBuilder& plan) {
  const int rank = problem.rank;
  const int size = problem.topology.size();
  const bool is_inclusive = problem.call.signature.verb == Verb::scan;
  const Slice slice = problem.cutter.stream(problem.call.signature.count);
  plan.set_contributors(is_inclusive ? rank + 1 : rank);

  Place total = Place::input();
  std::optional<Place> prefix = is_inclusive ? std::optional(Place::input()) : std::nullopt;
  for (int stage = 0; (1 << stage) < size; ++stage) {
    const int partner = rank ^ (1 << stage);
    const bool is_upper = partner < rank;
    const bool merges = needs_total(rank, stage + 1, size);
    if (partner < size && (!is_upper || merges)) {
      plan.send_before_overwriting(stage, slice, total, {partner});
    }
    Source theirs{partner, stage > 0};
    if (is_upper && merges) {  // It is used twice.
      const Place kept = plan.scratch(slice, stage, stage);
      plan.reduce(stage, slice, {theirs}, kept);
      theirs = Source::local(kept);
    }
    if (merges) {
      const Source own = Source::local(std::exchange(total, plan.scratch(slice, stage, stage + 1)));
      plan.reduce(stage, slice, is_upper ? std::vector{theirs, own} : std::vector{own, theirs},
                  total);
    }
    if (is_upper) {
      std::vector operands{theirs};
      if (prefix) {
        operands.push_back(Source::local(*prefix));
      }
      const auto later_bits = static_cast<unsigned>(rank) >> (stage + 1);
      prefix = later_bits == 0
                   ? Place::output()
                   : plan.scratch(slice, stage, stage + 1 + std::countr_zero(later_bits));
      plan.reduce(stage, slice, std::move(operands), *prefix);
    }
  }
  if (rank == 0 && !is_inclusive) {
    plan.fill_with_identity(0, slice, Place::output());
  }
}

}  // namespace hocket::detail
