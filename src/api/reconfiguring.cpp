// Groups whose members the caller names, as PyTorch's `reconfigure` does.

#include "api/bindings.hpp"
#include "api/group.hpp"
#include "mesh/joining/handles.hpp"

namespace hocket::detail {

std::string handle_of(Communicator& anchor) {
  return write_handle(*CommunicatorAccess::group_of(anchor).heritage().job.mesh);
}

Communicator configure(Communicator& anchor, std::int64_t epoch,
                       const std::vector<std::string>& handles) {
  Group& group = CommunicatorAccess::group_of(anchor);
  const auto [job, timeout] = group.heritage();
  const Registry& registry = job.mesh->registry();
  Charter charter;
  charter.id = mix(0, epoch);
  charter.processes = read_handles(*job.mesh, handles, timeout);
  charter.channel = group.charter().channel;
  std::vector<Peer> peers;
  for (const int process : charter.processes) {
    charter.id = mix(charter.id, peers.emplace_back(registry[process]).id);
  }
  charter.lineage = {charter.id, fmt::format("configuration {}", epoch)};
  charter.crowding = crowding_among(peers, registry[registry.self()]);
  return Group::create(job, std::move(charter), timeout);
}

}  // namespace hocket::detail
