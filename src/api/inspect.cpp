#include "api/inspect.hpp"

#include "api/group.hpp"

namespace hocket::detail {

std::vector<PeerView> inspect(const Communicator& communicator) {
  std::vector<PeerView> views;
  CommunicatorAccess::group_of(communicator)
      .inspect([&](const Members& members, const Channels& channels) {
        for (int rank = 0; rank < members.size(); ++rank) {
          const Peer& peer = members.peer(rank);
          views.push_back({peer.host_name, peer.pid, peer.host, peer.tcp_address.to_string(),
                           channels.transport_to(rank)});
        }
      });
  return views;
}

}  // namespace hocket::detail
