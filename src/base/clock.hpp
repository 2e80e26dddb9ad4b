#pragma once

#include <chrono>

namespace hocket::detail {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = std::chrono::nanoseconds;

/// Longer waits are cut to this, so that adding one to a TimePoint cannot overflow.
inline constexpr Duration longest_wait = std::chrono::hours(24 * 365 * 50);

}  // namespace hocket::detail
