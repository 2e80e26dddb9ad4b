#pragma once

#include "base/descriptor.hpp"

namespace hocket::detail {

// Both are false where the kernel cannot tell.

/// Whether a process of this user's is at the other end of a Unix socket.
bool leads_to_own_user(const Descriptor& socket);
bool is_own_file(const Descriptor& file);

}  // namespace hocket::detail
