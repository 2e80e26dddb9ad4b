#include "mesh/joining/newcomer.hpp"

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "net/pulse.hpp"
#include "rendezvous/stream.hpp"

namespace hocket::detail {

namespace {

using namespace std::chrono_literals;
using meeting::Io;

constexpr std::size_t longest_notice = std::size_t{1} << 28U;
/// Answers that a sponsor may leave without a reply. Counted, since this process may be stopped.
constexpr int most_unreplied = 20;
/// Past the timeout, for one that has been called: to leave now would fail the grown group.
constexpr Duration overtime = 10s;

/// Why a member did not take the newcomer in.
struct Setback {
  std::string reason;
  bool is_for_good = false;
};

class Newcomer {
 public:
  Newcomer(const meeting::Participant& self, const Invitation& invitation)
      : self_(self),
        members_(invitation.members),
        lineage_(invitation.lineage),
        keys_{invitation.salt, invitation.needs_secret ? self.users_secret() : "",
              self.settings.encrypts} {
    if (invitation.needs_secret && keys_.secret.empty()) {
      refuse_with("it has a HOCKET_SECRET, which this process needs too");
    }
    if (keys_.encrypts && !invitation.needs_secret && !self.users_secret().empty()) {
      refuse_with("it has no HOCKET_SECRET, so encryption would rest on the invitation alone");
    }
    // So that many newcomers do not all wait at one member.
    std::rotate(
        members_.begin(),
        members_.begin() + (static_cast<unsigned char>(random_bytes(1)[0]) % std::ssize(members_)),
        members_.end());
  }

  Admission run() {
    meeting::Backoff backoff;
    for (Duration patience = 1s; !members_.empty();
         patience = std::min<Duration>(2 * patience, 8s)) {
      for (auto member = members_.begin(); member != members_.end();) {
        check_deadline();
        Setback setback;
        if (std::optional<Admission> admission = apply_to(*member, patience, setback)) {
          return std::move(*admission);
        }
        setbacks_[member->ip.at(member->port).to_string()] = setback.reason;
        member = setback.is_for_good ? members_.erase(member) : member + 1;
      }
      backoff.pause(self_.deadline());
    }
    refuse_with("none of the members that the invitation names can take this process in" +
                list_setbacks());
  }

 private:
  [[noreturn]] static void refuse_with(const std::string& reason) {
    fail(ErrorCode::rendezvous, "cannot join the job: {}", reason);
  }

  static void check_unaltered(Io result) {
    if (result == Io::altered) {
      fail(ErrorCode::system, "the connection from this process to the job broke during init: {}",
           explain_ending(EBADMSG));
    }
  }

  [[nodiscard]] std::string list_setbacks() const {
    std::string lines;
    for (const auto& [address, reason] : setbacks_) {
      lines += fmt::format("\n  {}: {}", address, reason);
    }
    return lines;
  }

  void check_deadline() const {
    if (Clock::now() >= self_.deadline()) {
      fail(ErrorCode::timeout, "init timed out after {} trying to reach the job's members{}",
           describe_duration(self_.settings.timeout), list_setbacks());
    }
  }

  std::optional<Admission> apply_to(const Invitation::Member& member, Duration patience,
                                    Setback& setback) {
    Conduit conduit = reach(member, patience, setback);
    if (!conduit) {
      return std::nullopt;
    }
    Roster roster{.keys = keys_};
    const Peer own =
        self_.listen_as(self_.as_new_peer(), member.ip.is_loopback(),
                        meeting::Ip::of(SocketAddress::local_end_of(conduit.socket())), roster);
    send(conduit, encode_letter(lineage_, Application{own, self_.settings.channel}));
    std::optional<Notice> notice = await_admission(conduit, roster.tcp_listener, setback);
    if (!notice) {
      return std::nullopt;
    }
    roster.peers = std::move(notice->members);
    roster.rank =
        static_cast<int>(std::ranges::find(roster.peers, own.id, &Peer::id) - roster.peers.begin());
    if (roster.rank == std::ssize(roster.peers)) {
      refuse_with("a member sent a malformed reply");
    }
    roster.crowding = crowding_among(roster.peers, own);
    return Admission{std::move(roster), notice->group, std::move(notice->lineage)};
  }

  Conduit reach(const Invitation::Member& member, Duration patience, Setback& setback) const {
    if (member.ip.is_loopback() && member.host != meeting::own_host_id().digest()) {
      setback = {
          "it is on another host, and listens on loopback alone; start the job with "
          "HOCKET_INTERFACE naming a network interface",
          true};
      return {};
    }
    const TimePoint until = std::min(self_.deadline(), Clock::now() + patience);
    const SocketAddress address = member.ip.at(member.port);
    Conduit conduit(meeting::dial(address, until));
    if (!conduit) {
      setback = errno == ECONNREFUSED ? Setback{"it has ended", true} : Setback{errno_text(errno)};
      return {};
    }
    Handshake handshake(Handshake::Role::dialler, {key_of(member.id, keys_.job()), keys_.encrypts});
    const Io result = meeting::shake_hands(conduit, handshake, until);
    check_unaltered(result);
    switch (result == Io::done ? handshake.state() : Handshake::State::under_way) {
      case Handshake::State::accepted:
        return conduit;
      case Handshake::State::wrong_encryption:
        throw self_.disagreement_on_encryption("this process", "the job at " + address.to_string());
      case Handshake::State::wrong_version:
        refuse_with(fmt::format(
            "its protocol version is {}, and this process's is {}; run the same release of hocket",
            handshake.peer_version(), protocol_version));
      case Handshake::State::under_way:
        setback = {"it does not answer"};
        return {};
      default:
        setback = {
            keys_.secret.empty()
                ? "it has ended, and another process has its port"
                : "it has another HOCKET_SECRET, or has ended and another process has its port",
            true};
        return {};
    }
  }

  // A failure shows when reading, after whatever the sponsor had to say.
  static void send(Conduit& conduit, const std::string& frame) {
    meeting::send_all(conduit, encode(frame), Clock::now() + between_answers);
  }

  /// This may have been a dead rank's port, and those who dial it must learn that it has ended.
  static void turn_away_callers(const Descriptor& listener) {
    const TimePoint until = Clock::now() + between_answers;
    for (Descriptor caller; Clock::now() < until && (caller = accept_from(listener));) {
      Handshake handshake(Handshake::Role::listener, {derive_key(random_bytes(sizeof(Key)))});
      meeting::shake_hands(caller.get(), handshake, until);
    }
  }

  std::optional<Notice> await_admission(Conduit& conduit, const Descriptor& listener,
                                        Setback& setback) {
    meeting::FrameReader frames(longest_notice);
    bool is_called = false;
    TimePoint next_answer = Clock::now() + between_answers;
    for (int unreplied = 0; unreplied < most_unreplied;) {
      std::string frame;
      const Io result = frames.read(conduit, frame, next_answer);
      check_unaltered(result);
      if (result == Io::timed_out) {
        check_patience(is_called);
        send(conduit, encode(Answer{}));
        if (!is_called) {
          turn_away_callers(listener);
        }
        next_answer = Clock::now() + between_answers;
        ++unreplied;
        continue;
      }
      std::optional<Notice> notice = decode<Notice>(frame);
      unreplied = 0;
      switch (notice ? notice->kind : Notice::Kind::postpone) {
        case Notice::Kind::wait:
          break;
        case Notice::Kind::call:
          is_called = true;
          send(conduit, encode(Answer{true}));
          break;
        case Notice::Kind::admit:
          return notice;
        case Notice::Kind::refuse:
          refuse_with(notice->reason);
        case Notice::Kind::redirect:
          setback = {"it has left the job", true};
          return std::nullopt;
        default:
          setback = {"it went on without this process"};
          return std::nullopt;
      }
    }
    setback = {"it stopped answering"};
    return std::nullopt;
  }

  void check_patience(bool is_called) {
    constexpr std::string_view wait = "waiting for the job to take this process in with grow()";
    if (Clock::now() >= self_.deadline() + (is_called ? overtime : 0s)) {
      fail(ErrorCode::timeout, "init timed out after {} {}",
           describe_duration(self_.settings.timeout), wait);
    }
    if (Clock::now() > self_.start + meeting::warn_after && !std::exchange(has_warned_, true)) {
      warn(fmt::format("init is still {}", wait));
    }
  }

  const meeting::Participant& self_;
  std::vector<Invitation::Member> members_;  ///< Those that may yet serve.
  GroupId lineage_;
  JobKeys keys_;
  std::map<std::string, std::string> setbacks_;  ///< The latest, by address.
  bool has_warned_ = false;
};

}  // namespace

Admission join(const meeting::Participant& self, const Invitation& invitation) {
  EventLoop loop;
  const Pulse pulse(loop);
  return Newcomer(self, invitation).run();
}

}  // namespace hocket::detail
