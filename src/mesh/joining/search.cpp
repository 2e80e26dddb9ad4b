#include "mesh/joining/search.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "mesh/joining/founding.hpp"
#include "mesh/joining/newcomer.hpp"
#include "net/own_user.hpp"
#include "net/pulse.hpp"
#include "rendezvous/stream.hpp"
#include "rendezvous/user_key.hpp"

namespace hocket::detail::meeting {

namespace {

using namespace std::chrono_literals;

/// How long doubtful directions must lead to nothing but refusals before that is reported.
constexpr Duration benefit_of_doubt = 3s;

/// Tries the addresses of invitations, and remembers why they have not led in.
class Search {
 public:
  struct Attempt {
    std::optional<SocketAddress> address;
    Setback setback;
    bool is_own_users = false;
  };

  Search(const Participant& self, bool is_meeting) : self_(self), is_meeting_(is_meeting) {}

  EventLoop& loop() { return loop_; }
  [[nodiscard]] const std::vector<Attempt>& attempts() const { return attempts_; }

  std::optional<Admission> follow(const Invitation& invitation, TimePoint until) {
    std::vector<Attempt> round;
    for (const Invitation::Member& member : invitation.members) {
      const std::vector<Ip> ips = ips_that_may_lead_to(member);
      if (ips.empty()) {
        round.push_back({.setback = {Setback::Kind::absent, explain_confinement()}});
      }
      for (const Ip& ip : ips) {
        if (Clock::now() >= until && !attempts_.empty()) {
          return std::nullopt;  // A round that was cut short would explain less than the last one.
        }
        Attempt& attempt = round.emplace_back(ip.at(member.port));
        until_ = std::min(until, Clock::now() + patience_);
        if (const std::unique_ptr<Visit> visit = enter(invitation, member, attempt)) {
          const auto lineage = is_meeting_ ? std::nullopt : std::optional(invitation.lineage);
          if (auto admission =
                  apply(self_, {loop_, *visit, *attempt.address, lineage}, attempt.setback)) {
            return admission;
          }
        }
      }
    }
    attempts_ = std::move(round);
    patience_ = std::min<Duration>(2 * patience_, 8s);
    return std::nullopt;
  }

  void note_no_invitation(const std::string& problem) {
    attempts_ = {{.setback = {.reason = problem}}};
  }

  [[nodiscard]] const Attempt* first(Setback::Kind kind) const {
    const auto found =
        std::ranges::find(attempts_, kind, [](const Attempt& each) { return each.setback.kind; });
    return found == attempts_.end() ? nullptr : &*found;
  }

  /// A line for each.
  [[nodiscard]] std::string list_setbacks() const {
    std::string lines;
    for (const auto& [address, setback, is_own_users] : attempts_) {
      lines += fmt::format("\n  {}{}", address ? address->to_string() + ": " : "", setback.reason);
    }
    const Attempt* locked = first(Setback::Kind::locked);
    if (locked == nullptr || !is_meeting_ || locked->is_own_users) {
      return lines;
    }
    return lines + advise_on_keys();
  }

 private:
  /// An address that this host has too, such as a container bridge's, would lead back here.
  [[nodiscard]] std::vector<Ip> ips_that_may_lead_to(const Invitation::Member& member) const {
    std::vector<Ip> ips = member.ips;
    if (member.host != 0 && member.host != self_.identity.host) {
      std::erase_if(ips, member.ips.size() > 1 ? &Ip::is_local : &Ip::is_loopback);
    }
    return ips;
  }

  [[nodiscard]] std::string explain_confinement() const {
    if (is_meeting_) {
      return "rank 0 is on another host, and listens on loopback alone. If it has an address that "
             "leads there, it expects no other hosts and this one lacks its key" +
             advise_on_keys();
    }
    return "a member is on another host, and listens on loopback alone; start the job with "
           "HOCKET_INTERFACE naming a network interface";
  }

  std::unique_ptr<Visit> enter(const Invitation& invitation, const Invitation::Member& member,
                               Attempt& attempt) {
    const SocketAddress& address = *attempt.address;
    if (!is_meeting_) {
      const JobKeys keys{invitation.salt, invitation.needs_secret ? self_.users_secret() : ""};
      return knock(start_connecting(address), {key_of(member.id, keys.job()), true, member.id},
                   attempt);
    }
    if (Ip::of(address).is_local()) {
      Descriptor socket = reach_local_door(address);
      // Rank 0 opens its port second, and the user's key is not to be made for a door that is shut.
      if (!socket && errno != EAGAIN && dial(address, until_)) {
        socket = reach_local_door(address);
      } else if (!socket) {
        return knock({}, {}, attempt);
      }
      attempt.is_own_users = static_cast<bool>(socket);
      if (socket) {
        return knock(std::move(socket), credentials_for_door(self_, invitation, Entrance::local),
                     attempt);
      }
    }
    Credentials credentials;
    try {
      credentials = credentials_for_door(self_, invitation, Entrance::tcp);
    } catch (const Error& error) {
      knock(start_connecting(address), {random_key(), true, member.id},
            attempt);  // So that it knows.
      attempt.setback = {Setback::Kind::locked, "it takes a key, and " + reason_in(error)};
      return nullptr;
    }
    return knock(start_connecting(address), credentials, attempt);
  }

  /// Empty unless this user has one beside `address`.
  static Descriptor reach_local_door(const SocketAddress& address) {
    for (const Ip& listens_at : {Ip::of(address), Ip()}) {
      Descriptor socket = start_connecting(local_door_at(listens_at, address.port()));
      if (socket ? leads_to_own_user(socket) : errno == EAGAIN) {
        return socket;
      }
    }
    errno = ECONNREFUSED;
    return {};
  }

  std::unique_ptr<Visit> knock(Descriptor socket, const Credentials& credentials,
                               Attempt& attempt) {
    if (!socket) {
      attempt.setback = setback_from(errno);
      return nullptr;
    }
    auto visit = std::make_unique<Visit>(loop_, std::move(socket), credentials);
    if (visit->await_entry(until_)) {
      return visit;
    }
    const std::string whom =
        (is_meeting_ ? "rank 0 at " : "the job at ") + attempt.address->to_string();
    check_unaltered(*visit, whom);
    const std::optional<Visit::Ending> ending = visit->ending();
    if (ending && ending->handshake.state() == Handshake::State::wrong_version) {
      throw make_error(ErrorCode::rendezvous,
                       describe_versions(whom, ending->handshake.peer_version()),
                       is_meeting_ ? std::vector{0} : std::vector<int>());
    }
    attempt.setback = ending ? setback_from(*ending, attempt.is_own_users)
                             : Setback{.reason = "it does not answer"};
    return nullptr;
  }

  [[nodiscard]] Setback setback_from(int error) const {
    if (error == ECONNREFUSED) {
      return {Setback::Kind::absent, is_meeting_ ? errno_text(error) : "it has ended"};
    }
    return {.reason = explain_ending(error)};
  }

  [[nodiscard]] Setback setback_from(const Visit::Ending& ending, bool is_own_users) const {
    using enum Setback::Kind;
    const Handshake& handshake = ending.handshake;
    if (handshake.state() == Handshake::State::not_hocket) {
      return {is_meeting_ ? passing : absent,
              "something listens there, but does not answer as hocket does"};
    }
    if (handshake.state() != Handshake::State::wrong_key) {
      return setback_from(ending.error);
    }
    if (handshake.peer_version() != protocol_version) {
      return {other_job, describe_versions("it", handshake.peer_version())};
    }
    if (!handshake.agrees_on_name()) {
      return {other_job, is_meeting_ ? "in use by another job"
                                     : "it has ended, and another process has its port"};
    }
    if (!is_meeting_) {
      return {locked, "it has another HOCKET_SECRET"};
    }
    return {locked,
            is_own_users
                ? "in use by another job, or by ranks with a different HOCKET_SECRET"
                : fmt::format(
                      "in use by another job, or by ranks with another key; this process has {}",
                      needs_user_key(self_) ? "no HOCKET_SECRET, and uses " + user_key_path()
                                            : "a HOCKET_SECRET")};
  }

  const Participant& self_;
  bool is_meeting_;
  EventLoop loop_;
  Pulse pulse_{loop_};
  Duration patience_ = 1s;  // For one address, so that a dead one does not hide the rest.
  TimePoint until_;
  std::vector<Attempt> attempts_;  // Of the last whole round.
};

/// Decides when a guest's setbacks are worth more than another try.
class Doubts {
 public:
  Doubts(const Participant& self, RendezvousMethod& method, const std::string& place)
      : self_(self), method_(method), place_(place) {}

  void weigh(const Directions& directions, const Search& search) {
    const bool is_locked = search.first(Setback::Kind::locked) != nullptr;
    if (!directions.doubtful && (is_locked || search.first(Setback::Kind::other_job) != nullptr)) {
      give_up(search);
    }
    const Invitation::Member& door = directions.invitation->members.front();
    const bool is_narrow = door.host != 0 && std::ranges::all_of(door.ips, &Ip::is_loopback);
    const bool is_elsewhere = is_narrow && door.host != self_.identity.host;
    if (std::exchange(last_, {door.id, is_locked}) != last_) {
      since_ = Clock::now();
    }
    const Duration lasted = Clock::now() - since_;
    // A clone of rank 0's virtual machine seems to be on its host.
    if (is_elsewhere || (is_narrow && lasted > benefit_of_doubt / 3 &&
                         search.first(Setback::Kind::absent) != nullptr)) {
      method_.ask_from_afar(*directions.invitation);
    }
    if (lasted < benefit_of_doubt || !(is_locked || is_elsewhere)) {
      return;
    }
    since_ = Clock::now();
    for (const auto& [address, setback, is_own_users] : search.attempts()) {
      if (setback.kind == Setback::Kind::locked && (is_own_users || !Ip::of(*address).is_local()) &&
          method_.vouches_for(Ip::of(*address))) {
        give_up(search);
      }
    }
    if (!std::exchange(has_warned_, true)) {
      warn(fmt::format("init is still trying to join the meeting {}{}", place_,
                       search.list_setbacks()));
    }
  }

 private:
  [[noreturn]] void give_up(const Search& search) const {
    fail(ErrorCode::rendezvous, "cannot join the meeting {}{}", place_, search.list_setbacks());
  }

  const Participant& self_;
  RendezvousMethod& method_;
  const std::string& place_;
  std::pair<ProcessId, bool> last_;  // The door, and whether it was locked.
  TimePoint since_ = Clock::now();
  bool has_warned_ = false;
};

}  // namespace

Admission attend(const Participant& self, RendezvousMethod& method, const std::string& place) {
  // A second rank 0 knocks like any guest, so that the first learns of the clash and tells all.
  const bool should_lead = self.rank == 0;
  const TimePoint give_up =
      std::min(self.deadline(), should_lead ? Clock::now() + wait_for_own_place : TimePoint::max());
  TimePoint warn_at = self.start + warn_after;
  Search search(self, true);
  Doubts doubts(self, method, place);
  const auto describe_wait = [&] {
    return fmt::format("waiting for rank 0, which never started or cannot be reached {}{}", place,
                       search.list_setbacks());
  };
  Backoff backoff;
  do {
    if (std::optional<Door> door = method.open()) {
      return found(self, search.loop(), method, std::move(*door));
    }
    const Directions directions = method.find(std::min(give_up, warn_at));
    if (!directions.invitation) {
      search.note_no_invitation(directions.problem);
    } else if (std::optional<Admission> admission =
                   search.follow(*directions.invitation, give_up)) {
      return std::move(*admission);
    } else {
      doubts.weigh(directions, search);
    }
    if (Clock::now() >= warn_at && Clock::now() < give_up) {
      warn("init is still " + describe_wait());
      warn_at = TimePoint::max();
    }
    backoff.pause(give_up);
  } while (Clock::now() < give_up);

  if (should_lead) {
    if (std::optional<Door> door = method.open()) {
      return found(self, search.loop(), method, std::move(*door));
    }
    fail(ErrorCode::rendezvous, "rank 0 cannot hold the meeting {}, which is already in use{}",
         place, search.list_setbacks());
  }
  throw make_error(ErrorCode::timeout,
                   fmt::format("init timed out after {} {}",
                               describe_duration(self.settings.timeout), describe_wait()),
                   {0});
}

Admission join(const Participant& self, Invitation invitation) {
  if (invitation.needs_secret && self.users_secret().empty()) {
    fail(ErrorCode::rendezvous,
         "cannot join the job: it has a HOCKET_SECRET, which this process needs too");
  }
  if (self.settings.encryption == Encryption::always && !invitation.needs_secret &&
      !self.users_secret().empty()) {
    fail(ErrorCode::rendezvous,
         "cannot join the job: it has no HOCKET_SECRET, so encryption would rest on the invitation "
         "alone");
  }
  // So that many newcomers do not all wait at one member.
  std::vector<Invitation::Member>& members = invitation.members;
  std::ranges::rotate(members, members.begin() + (random_key().front() % std::ssize(members)));
  Search search(self, false);
  for (Backoff backoff; Clock::now() < self.deadline(); backoff.pause(self.deadline())) {
    if (std::optional<Admission> admission = search.follow(invitation, self.deadline())) {
      return std::move(*admission);
    }
    if (search.first(Setback::Kind::passing) == nullptr) {
      fail(ErrorCode::rendezvous,
           "cannot join the job: none of the members that the invitation names can take this "
           "process in{}",
           search.list_setbacks());
    }
  }
  fail(ErrorCode::timeout, "init timed out after {} trying to reach the job's members{}",
       describe_duration(self.settings.timeout), search.list_setbacks());
}

}  // namespace hocket::detail::meeting
