#include "mesh/joining/meeting.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "mesh/joining/search.hpp"
#include "rendezvous/launchers/detection.hpp"
#include "rendezvous/launchers/reports.hpp"
#include "rendezvous/user_key.hpp"

namespace hocket::detail {

namespace {

/// The init method if it is an invitation to a running job, which takes the place of a meeting.
std::optional<Invitation> invitation_in(const Options& options) {
  const meeting::Given method =
      meeting::option_or_variable("init_method", options.init_method, "HOCKET_INIT_METHOD");
  if (options.store || options.all_gather ||
      !normalized(method.text).starts_with(Invitation::scheme)) {
    return std::nullopt;
  }
  std::optional<Invitation> invitation = Invitation::from_text(method.text);
  if (!invitation) {  // The text is not repeated, as it may be a secret.
    refuse(
        "{} begins like an invitation, but is cut short or altered, or another release wrote it; "
        "expected all that invitation() returned",
        method.name);
  }
  return invitation;
}

Roster roster_of_one(const meeting::Participant& self) {
  Roster alone{.peers = {self.as_new_peer()}, .keys = {random_key(), self.users_secret()}};
  alone.peers[0].tcp_address = meeting::loopback_ips()[0].at(0);
  alone.peers[0].world_rank = 0;
  return alone;
}

std::string describe_key(const meeting::Participant& self) {
  if (!self.secret.empty()) {
    return self.users_secret().empty() ? "made up by hocket run" : "HOCKET_SECRET";
  }
  if (self.has_private_exchange) {
    return "made up by rank 0, and passed on in private";
  }
  try {
    if (std::error_code unreadable; std::filesystem::exists(meeting::user_key_path(), unreadable)) {
      meeting::user_key();
    }
  } catch (const Error& error) {
    return "none between hosts, as " + meeting::reason_in(error);
  }
  return fmt::format("on one host, the kernel's word that it is the same user; between hosts, {}",
                     meeting::user_key_path());
}

}  // namespace

Admission meet(const Options& options, meeting::Participant& self) {
  if (std::optional<Invitation> invitation = invitation_in(options)) {
    self.is_newcomer = true;
    return meeting::join(self, std::move(*invitation));
  }
  const meeting::Detection detected = meeting::detect_launcher(options, self);
  if (is_launchers_size(self.size)) {
    tell_launcher({Report::Kind::meeting});
  }
  return self.size > 1 ? meeting::attend(self, *detected.make_method(), detected.place)
                       : Admission{roster_of_one(self)};
}

MeetingPlan describe_meeting(const Options& options) {
  if (const std::optional<Invitation> invitation = invitation_in(options)) {
    return {"an invitation, joining a running job",
            invitation->needs_secret ? "the invitation and HOCKET_SECRET" : "the invitation"};
  }
  meeting::Participant self = meeting::make_participant(options, resolve_settings(options));
  const meeting::Detection detected = meeting::detect_launcher(options, self);
  if (self.size == 1) {
    return {fmt::format("{}, a world of one", detected.launcher), describe_key(self)};
  }
  return {fmt::format("{}, {} of {}, meeting {}", detected.launcher,
                      self.rank ? fmt::format("rank {}", *self.rank) : "one", self.size,
                      detected.place),
          describe_key(self)};
}

}  // namespace hocket::detail
