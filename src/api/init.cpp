#include "api/init.hpp"

#include <numeric>
#include <utility>

#include "api/channels.hpp"
#include "api/group.hpp"
#include "hocket/hocket.hpp"
#include "rendezvous/rendezvous.hpp"

namespace hocket {

Communicator init(const Options& options) {
  const detail::Settings settings = detail::resolve_settings(options);
  detail::check_channel_available(settings.channel);
  return detail::open_world(detail::meet(options, settings), settings);
}

Communicator detail::open_world(Roster met, const Settings& settings) {
  Job job{.mesh = std::make_shared<Mesh>(std::move(met)), .channel = settings.channel};
  const Roster& roster = job.mesh->roster();
  if (!settings.trace_folder.empty()) {
    job.trace = std::make_shared<Trace>(settings.trace_folder, roster);
  }
  std::vector<int> everyone(roster.peers.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  constexpr GroupId world = 1;
  Communicator communicator = CommunicatorAccess::make(Group::create(
      job, world, "world", std::move(everyone), std::min(settings.timeout, longest_wait)));
  // Only a rank that we have greeted can tell our death from a clean exit. If one is stopped,
  // this rank must be in its first call before the others time out, or it would seem late itself.
  job.mesh->flush(std::min<Duration>(settings.timeout / 2, std::chrono::seconds(5)));
  return communicator;
}

}  // namespace hocket
