#pragma once

#include <string>
#include <vector>

#include "mesh/mesh.hpp"

// How PyTorch's `reconfigure` names processes, each of which is a world of one. A handle is an
// invitation that may pass through an open store, so it does not hold a key. The process listens on
// loopback, and gives the key for that to its own user's. It opens a port to other hosts, for the
// user's key, once it is named together with one.

namespace hocket::detail {

std::string write_handle(Mesh& mesh);

/// Enters the processes in the registry, and returns their numbers. Waits for those that have yet
/// to open a port to this host.
std::vector<int> read_handles(Mesh& mesh, const std::vector<std::string>& texts, Duration timeout);

}  // namespace hocket::detail
