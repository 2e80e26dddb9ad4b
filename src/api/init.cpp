#include "api/init.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/channels.hpp"
#include "api/group.hpp"
#include "base/errors.hpp"
#include "hocket/hocket.hpp"
#include "mesh/joining/newcomer.hpp"
#include "net/tls.hpp"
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

void check_encryption_is_whole(const Options& options, detail::ChannelKind channel) {
  constexpr std::size_t shortest_secret = 16;
  if (channel == detail::ChannelKind::gloo || channel == detail::ChannelKind::nccl) {
    detail::fail(ErrorCode::unsupported,
                 "HOCKET_ENCRYPT is on, but the channel is \"{}\", whose own connections it cannot "
                 "cover; use auto, shm or tcp",
                 to_string(channel));
  }
  // What a launcher carries has crossed the network in the clear.
  const auto secret =
      detail::meeting::option_or_variable("secret", options.secret, "HOCKET_SECRET");
  if (secret.text.size() < shortest_secret) {
    detail::refuse(
        "HOCKET_ENCRYPT is on, but {} is {}; give every rank the same {} or more random "
        "characters, such as from `head -c 32 /dev/urandom | base64`",
        secret.name, secret ? "too short" : "not set", shortest_secret);
  }
  detail::Tls::check_available();
}

}  // namespace

Communicator init(const Options& options) {
  detail::Settings settings = detail::resolve_settings(options);
  settings.threads = threads_with_a_processor(settings.threads);
  if (settings.encrypts) {
    check_encryption_is_whole(options, settings.channel);
  }
  detail::check_channel_available(settings.channel);
  if (const detail::meeting::Given text = detail::invitation_in(options)) {
    detail::Admission admission = detail::join(detail::meeting::make_participant(options, settings),
                                               detail::Invitation::from_text(text));
    return detail::open_world(std::move(admission.roster), settings, admission.group,
                              admission.lineage);
  }
  return detail::open_world(detail::meet(options, settings), settings);
}

Communicator detail::open_world(Roster met, const Settings& settings, GroupId id,
                                const Lineage& lineage) {
  Charter charter{id, lineage, std::vector<int>(met.peers.size()), settings.channel, met.crowding};
  std::iota(charter.processes.begin(), charter.processes.end(), 0);
  Job job{.crew = std::make_shared<Crew>(settings.threads),
          .helpers = std::make_shared<HelperPool>()};
  if (!settings.trace_folder.empty()) {
    job.trace = std::make_shared<Trace>(settings.trace_folder, met);
  }
  job.mesh = std::make_shared<Mesh>(std::move(met), settings.host_timeout);
  Communicator communicator =
      Group::create(job, std::move(charter), std::min(settings.timeout, longest_wait));
  // Only a rank that we have greeted can tell our death from a clean exit. If one is stopped,
  // this rank must be in its first call before the others time out, or it would seem late itself.
  job.mesh->flush(std::min<Duration>(settings.timeout / 2, std::chrono::seconds(5)));
  return communicator;
}

}  // namespace hocket
