#include "api/inspect.hpp"

#include "api/group.hpp"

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

}  // namespace hocket::detail
