#pragma once

#include <functional>
#include <optional>

#include "hocket/communicator.hpp"

namespace hocket::cli {

/// Collective. The slowest rank's mean time for `call`, over so many back-to-back `iterations`, or
/// by default over as many as last a few hundredths of a second.
double seconds_per_call(Communicator& group, const std::function<void()>& call,
                        std::optional<int> iterations = {});

}  // namespace hocket::cli
