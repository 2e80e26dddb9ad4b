#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "native/link_table.hpp"
#include "native/plan_runner.hpp"

namespace hocket::detail {

/// Learns how much each sender of a gather or a scatter has for this rank, from the envelope of its
/// first message. It takes nothing off the links, and the senders need not know of it.
class SizeProbe {
 public:
  SizeProbe(const Call& call, const Members& members, LinkTable& links);

  /// Says whether all are known.
  bool advance();
  /// For each part of the output.
  [[nodiscard]] const std::vector<std::uint64_t>& counts() const { return counts_; }
  [[nodiscard]] const std::vector<int>& awaited() const { return awaited_; }
  [[nodiscard]] const std::optional<PlanRunner::Misfit>& misfit() const { return misfit_; }

 private:
  bool hear(int peer);

  const Call& call_;
  std::span<Link* const> links_;
  std::vector<std::uint64_t> counts_;
  std::vector<int> awaited_;
  std::optional<PlanRunner::Misfit> misfit_;
};

}  // namespace hocket::detail
