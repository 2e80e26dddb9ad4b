#pragma once

#include <map>
#include <string>
#include <vector>

namespace hocket::cli {

/// By rank, in thousandths of its time.
using WaitingShares = std::map<int, int>;

/// "98% on ranks 0, 2; 0% on rank 1".
std::string describe_shares(const WaitingShares& shares);

/// Those that wait clearly less than most, and so are what the others wait for.
std::vector<int> find_stragglers(const WaitingShares& shares);

}  // namespace hocket::cli
