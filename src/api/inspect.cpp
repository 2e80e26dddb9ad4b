#include "api/inspect.hpp"

#include "api/group.hpp"
#include "native/rdma/rdma.hpp"

namespace hocket::detail {

std::vector<PeerView> inspect(const Communicator& communicator) {
  std::vector<PeerView> views;
  CommunicatorAccess::group_of(communicator)
      .inspect([&](const Members& members, const Channels& channels) {
        const std::vector<int> hosts = members.hosts();
        for (int rank = 0; rank < members.size(); ++rank) {
          const Peer& peer = members.peer(rank);
          views.push_back({peer.host_name, peer.pid, hosts[rank], peer.tcp_address.to_string(),
                           channels.transport_to(rank), channels.needs_several_flows()});
        }
      });
  return views;
}

std::vector<std::string> describe_fabrics(const Communicator& communicator) {
  Peer self;
  bool is_trusted = false;
  CommunicatorAccess::group_of(communicator)
      .inspect([&](const Members& members, const Channels& /*channels*/) {
        self = members.peer(members.rank());
        is_trusted = members.mesh()->participant().settings.encryption == Encryption::never;
      });
  std::vector<std::string> lines = describe_fabrics(self);
  if (!self.has_rdma_device) {
    lines.emplace_back("\"auto\" uses none, as the kernel has no RDMA device");
  } else if (is_trusted) {
    lines.emplace_back("\"auto\" tries that between hosts, as HOCKET_ENCRYPT is off");
  } else {
    lines.emplace_back("\"auto\" uses none without HOCKET_ENCRYPT=0, as RDMA cannot be encrypted");
  }
  return lines;
}

}  // namespace hocket::detail
