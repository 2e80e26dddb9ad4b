#pragma once

#include <memory>

#include "api/group.hpp"

namespace hocket::detail {

/// Closes the group if the program exits with it open, so that its peers see a rank that left and
/// not one that died.
void close_at_exit(const std::shared_ptr<Group>& group);

/// Closes the group where no exception can be thrown, and prints what would have been. A mismatch
/// then turns an exit status of 0 into 1.
void close_and_warn(Group& group, Duration limit) noexcept;

}  // namespace hocket::detail
