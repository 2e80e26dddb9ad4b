#include "rendezvous/rendezvous.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"
#include "net/pulse.hpp"
#include "rendezvous/launchers/detection.hpp"
#include "rendezvous/methods/signpost.hpp"

namespace hocket::detail {

namespace {

Roster roster_of_one(const meeting::Participant& self) {
  Roster alone{
      .peers = {self.as_new_peer()},
      .keys = {derive_key(random_bytes(sizeof(Key))), self.users_secret(), self.settings.encrypts}};
  alone.peers[0].tcp_address = meeting::loopback_ips()[0].at(0);
  alone.peers[0].world_rank = 0;
  alone.start_listening = [self](Roster& roster, Roster::Reach reach) {
    const std::vector<meeting::Ip> outward =
        reach == Roster::Reach::other_hosts ? meeting::ips_to_advertise() : decltype(outward)();
    roster.peers[0] = self.listen_as(roster.peers[0], outward.empty(),
                                     outward.empty() ? meeting::Ip() : outward.front(), roster);
  };
  return alone;
}

}  // namespace

meeting::Given invitation_in(const Options& options) {
  const meeting::Given method =
      meeting::option_or_variable("init_method", options.init_method, "HOCKET_INIT_METHOD");
  const bool has_own_way = options.store || options.all_gather;
  return !has_own_way && normalized(method.text).starts_with(invitation_scheme) ? method
                                                                                : meeting::Given{};
}

Roster meet(const Options& options, const Settings& settings) {
  meeting::Participant self = meeting::make_participant(options, settings);
  const meeting::Detection detected = meeting::detect_launcher(options, self);
  if (self.size > 1) {
    EventLoop loop;
    const Pulse pulse(loop);
    return meeting::attend(self, *detected.make_method(), detected.place);
  }
  return roster_of_one(self);
}

std::string describe_launcher(const Options& options) {
  if (invitation_in(options)) {
    return "an invitation, joining a running job";
  }
  meeting::Participant self = meeting::make_participant(options, resolve_settings(options));
  const meeting::Detection detected = meeting::detect_launcher(options, self);
  if (self.size == 1) {
    return fmt::format("{}, a world of one", detected.launcher);
  }
  return fmt::format("{}, {} of {}, meeting {}", detected.launcher,
                     self.rank ? fmt::format("rank {}", *self.rank) : "one", self.size,
                     detected.place);
}

}  // namespace hocket::detail
