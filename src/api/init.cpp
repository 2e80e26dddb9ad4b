#include "api/init.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/channels.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"
#include "hocket/hocket.hpp"
#include "rendezvous/rendezvous.hpp"

namespace hocket {

namespace {

/// Launchers bind ranks to cores, often unasked.
int threads_with_a_processor(int wanted) {
  const auto processors = static_cast<int>(detail::allowed_cpus().size());
  if (processors < std::min(wanted, detail::Crew::most_threads)) {
    detail::warn(fmt::format(
        "HOCKET_THREADS is {}, but this rank may run on only {} of the host's processors, so it "
        "uses that many threads; the launcher's binding can give it more",
        wanted, processors));
  }
  return std::clamp(processors, 1, wanted);
}

}  // namespace

Communicator init(const Options& options) {
  detail::Settings settings = detail::resolve_settings(options);
  settings.threads = threads_with_a_processor(settings.threads);
  detail::check_channel_available(settings.channel);
  return detail::open_world(detail::meet(options, settings), settings);
}

/// Programs that were built before `Options::threads` call this, with a struct that ends there.
HOCKET_API Communicator
init_without_threads(const Options& old) asm("_ZN6hocket4initERKNS_7OptionsE");
Communicator init_without_threads(const Options& old) {
  return init({old.channel, old.timeout, old.init_method, old.rank, old.world_size, old.interface,
               old.port_range, old.secret, old.trace, old.store, old.all_gather});
}

Communicator detail::open_world(Roster met, const Settings& settings) {
  Job job{.mesh = std::make_shared<Mesh>(std::move(met)),
          .crew = std::make_shared<Crew>(settings.threads),
          .channel = settings.channel};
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
