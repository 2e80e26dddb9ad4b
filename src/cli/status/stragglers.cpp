#include "cli/status/stragglers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace hocket::cli {

std::string describe_shares(const WaitingShares& shares) {
  std::map<int, std::vector<int>, std::greater<>> by_percent;
  for (const auto& [rank, share] : shares) {
    by_percent[(share + 5) / 10].push_back(rank);
  }
  std::string text;
  for (const auto& [percent, ranks] : by_percent) {
    text += fmt::format("{}{}% on {}", text.empty() ? "" : "; ", percent,
                        detail::describe_ranks(ranks));
  }
  return text;
}

std::vector<int> find_stragglers(const WaitingShares& shares) {
  constexpr int plain_gap = 100;
  constexpr int least_gap = 20;
  std::vector<int> sorted;
  for (const auto& [rank, share] : shares) {
    sorted.push_back(share);
  }
  std::ranges::sort(sorted);
  std::vector<int> stragglers;
  for (const auto& [rank, share] : shares) {
    const int gap = sorted[sorted.size() / 2] - share;
    if (gap >= std::clamp(share, least_gap, plain_gap)) {
      stragglers.push_back(rank);
    }
  }
  return stragglers;
}

}  // namespace hocket::cli
