#include "rendezvous/rendezvous.hpp"

#include <unistd.h>

#include "base/errors.hpp"
#include "rendezvous/launchers/detection.hpp"

namespace hocket::detail {

Roster meet(const Options& options, const Settings& settings) {
  meeting::Participant self = meeting::make_participant(options, settings);
  const meeting::Detection detected = meeting::detect_launcher(options, self);
  if (self.size > 1) {
    return meeting::attend(self, *detected.make_method(), detected.place);
  }
  Roster alone;
  alone.peers.push_back({meeting::own_host_name(), getpid(), 0, meeting::loopback_ips()[0].at(0)});
  alone.peers.front().wants_long_pieces = settings.threads > 1;
  alone.key = derive_key(random_bytes(sizeof(Key)));
  return alone;
}

std::string describe_launcher(const Options& options) {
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
