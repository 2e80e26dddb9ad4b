#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hocket/communicator.hpp"

namespace hocket::detail {

struct PeerView {
  std::string host_name;
  int pid = 0;
  int host = 0;  ///< Equal for the ranks of one host.
  std::string address;
  /// How data goes there from this rank. Certain only once the two have exchanged some.
  std::string_view transport;
  bool needs_several_flows = false;
};

/// What this rank knows of each rank, for diagnostics.
std::vector<PeerView> inspect(const Communicator& communicator);

/// For people: the fabrics that this rank sees, and which channels would use one.
std::vector<std::string> describe_fabrics(const Communicator& communicator);

}  // namespace hocket::detail
