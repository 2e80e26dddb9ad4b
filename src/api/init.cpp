#include "api/init.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "api/channels.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"
#include "hocket/hocket.hpp"
#include "mesh/joining/meeting.hpp"
#include "native/rdma/rdma.hpp"
#include "rendezvous/user_key.hpp"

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

void check_encryption_is_whole(const detail::meeting::Participant& self) {
  const detail::ChannelKind channel = self.settings.channel;
  if (is_beyond_tls(channel)) {
    detail::fail(ErrorCode::unsupported,
                 "HOCKET_ENCRYPT is on, but the channel is \"{}\", whose own connections it cannot "
                 "cover; use auto, shm or tcp",
                 to_string(channel));
  }
  if (!self.secret.empty() && self.secret.size() < detail::meeting::shortest_key) {
    detail::refuse(
        "HOCKET_ENCRYPT is on, but HOCKET_SECRET is too short; give every rank the same {} or more "
        "random "
        "characters, such as from `head -c 32 /dev/urandom | base64`",
        detail::meeting::shortest_key);
  }
}

}  // namespace

Communicator init(const Options& options) {
  static std::once_flag has_looked;
  std::call_once(has_looked, detail::meeting::warn_of_unknown_variables);
  detail::Settings settings = detail::resolve_settings(options);
  settings.threads = threads_with_a_processor(settings.threads);
  detail::meeting::Participant self = detail::meeting::make_participant(options, settings);
  if (settings.encryption == detail::Encryption::always) {
    check_encryption_is_whole(self);
  }
  detail::check_channel_available(settings.channel);
  self.identity.has_rdma_device = detail::has_rdma_device();
  return detail::open_world(self, detail::meet(options, self));
}

Communicator detail::open_world(const meeting::Participant& self, Admission admission) {
  const Settings& settings = self.settings;
  Roster& met = admission.roster;
  Charter charter{admission.group, admission.lineage, std::vector<int>(met.peers.size()),
                  settings.channel, met.crowding};
  std::iota(charter.processes.begin(), charter.processes.end(), 0);
  Job job{.crew = std::make_shared<Crew>(settings.threads),
          .helpers = std::make_shared<HelperPool>()};
  if (!settings.trace_folder.empty()) {
    job.trace = std::make_shared<Trace>(settings.trace_folder, met);
  }
  job.mesh = std::make_shared<Mesh>(self, std::move(met));
  if (self.is_newcomer ? charter.lineage.id == Lineage::world : is_launchers_size(self.size)) {
    job.mesh->become_launchers_job();
  }
  Communicator communicator =
      Group::create(job, std::move(charter), std::min(settings.timeout, longest_wait));
  // Only a rank that we have greeted can tell our death from a clean exit. If one is stopped,
  // this rank must be in its first call before the others time out, or it would seem late itself.
  job.mesh->flush(std::min<Duration>(settings.timeout / 2, std::chrono::seconds(5)));
  return communicator;
}

}  // namespace hocket
