#pragma once

#include <cstddef>
#include <vector>

#include "call/call.hpp"
#include "gloo/gloo_context.hpp"

namespace hocket::detail {

/// Blocks until Gloo has carried out a call that all ranks are known to agree on. `flat` is whether
/// every rank `has_flat_parts`. `scratch` grows as needed, to a bound.
void run_on_gloo(const GlooContext& context, const Call& call, bool flat,
                 std::vector<std::byte>& scratch);

}  // namespace hocket::detail
