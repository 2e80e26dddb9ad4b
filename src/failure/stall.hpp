#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace hocket::detail {

/// Something that this rank is waiting for.
struct Stall {
  TimePoint since;  ///< The last progress.
  std::string call;
  std::uint64_t sequence = 0;   ///< Of the collective, or zero for sends and receives.
  std::vector<int> peers;       ///< Those that it exchanges data with next.
  bool any_will_do = false;     ///< A receive from any source.
  bool blocks_a_thread = true;  ///< Not async work that nobody waits for.
  std::optional<Duration> own_timeout;
};

/// Two calls that do not fit together.
struct Disagreement {
  int peer = 0;
  std::string subject;  ///< Completes "ranks disagree on ...".
  std::string own_call;
  std::string their_call;
};

}  // namespace hocket::detail
