#pragma once

#include <string>

namespace hocket::detail {

/// Empty unless NCCL is told to block whatever we ask for. It then could not be aborted, and would
/// wait for a dead rank for ever.
std::string why_nccl_would_block();

}  // namespace hocket::detail
