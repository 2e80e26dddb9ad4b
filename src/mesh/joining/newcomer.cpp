#include "mesh/joining/newcomer.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "net/acceptor.hpp"
#include "rendezvous/door.hpp"
#include "rendezvous/launchers/reports.hpp"
#include "rendezvous/user_key.hpp"

namespace hocket::detail::meeting {

namespace {

using namespace std::chrono_literals;

/// Answers that a sponsor may leave without a reply. Counted, since this process may be stopped.
constexpr int most_unreplied = 20;
/// Past the timeout, for one that has been called: to leave now would fail the grown group.
constexpr Duration overtime = 10s;
/// Rank 0 knows who is missing, so a guest waits this much past its deadline to be told.
constexpr Duration wait_for_verdict = 1s;

class Newcomer {
 public:
  Newcomer(const Participant& self, const Sponsor& sponsor)
      : self_(self), sponsor_(sponsor), application_(application_of(self, !sponsor.lineage)) {
    if (const SocketAddress& own_end = sponsor.visit.local_end(); own_end.family() != AF_UNIX) {
      dialled_from_ = Ip::of(own_end);
    }
  }

  std::optional<Admission> run(Setback& setback) {
    if (application_.claim) {
      application_.claim->dialled_from = dialled_from_;
    } else {
      listen_in_advance();
    }
    sponsor_.visit.send(encode_letter(sponsor_.lineage.value_or(Lineage::world), application_));
    while (std::optional<Notice> notice =
               application_.claim ? hear_from_rank_zero() : hear_from_member()) {
      switch (notice->kind) {
        case Notice::Kind::wait:
          is_seated_ = true;
          break;
        case Notice::Kind::call:
          accept(*notice);
          break;
        case Notice::Kind::admit:
          return enter(std::move(*notice));
        case Notice::Kind::refuse:
          throw Error(notice->refusal.code, notice->refusal.message, notice->refusal.ranks);
        case Notice::Kind::redirect:
          setback = {Setback::Kind::absent, "it has left the job"};
          return std::nullopt;
        default:
          setback = {.reason = "it went on without this process"};
          return std::nullopt;
      }
    }
    setback = {.reason = "it stopped answering"};
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool came_from_afar() const {
    return dialled_from_ && !dialled_from_->is_loopback();
  }

  void listen_in_advance() {
    listeners_ =
        self_.listen_as(application_.peer, came_from_afar() ? dialled_from_ : std::nullopt);
    // This may have been a dead rank's port, and those who dial it must learn that it has ended.
    sponsor_.loop.run_and_wait([this] {
      refuser_.emplace(sponsor_.loop, std::move(listeners_.tcp.front()), Credentials{random_key()},
                       Acceptor::Handlers{[](const auto& /*never*/) {}});
    });
  }

  void accept(const Notice& call) {
    is_called_ = true;
    sponsor_.loop.run_and_wait([this] {
      if (refuser_) {
        listeners_.tcp.front() = refuser_->release();
        refuser_.reset();
      }
    });
    const std::optional<Ip> outward =
        call.outward && came_from_afar() ? dialled_from_ : call.outward;
    sponsor_.visit.send(
        encode(application_.claim ? listen_and_answer(self_, application_.peer, outward, listeners_)
                                  : Answer{application_.peer}));
  }

  Admission enter(Notice admission) {
    std::string secret;
    if (admission.needs_secret) {  // Rank 0's may be this user's key, copied into the variable.
      secret = needs_user_key(self_) && application_.claim ? user_key() : self_.users_secret();
    }
    return admitted_by(std::move(admission), application_.peer, std::move(listeners_), secret);
  }

  std::optional<Notice> hear_from_rank_zero() {
    const std::string leader = "rank 0 at " + sponsor_.address.to_string();
    if (const auto frame = sponsor_.visit.receive(self_.deadline() + wait_for_verdict)) {
      return decode<Notice>(*frame);
    }
    check_unaltered(sponsor_.visit, leader);
    if (!sponsor_.visit.ending()) {
      throw make_error(
          ErrorCode::timeout,
          fmt::format("init timed out after {} waiting for {}, which came but stopped responding",
                      describe_duration(self_.settings.timeout), leader),
          {0});
    }
    if (is_seated_) {
      throw make_error(ErrorCode::peer_failed, leader + " died during init", {0});
    }
    return std::nullopt;  // It may have changed doors.
  }

  std::optional<Notice> hear_from_member() {
    for (int unreplied = 0; unreplied < most_unreplied && !sponsor_.visit.ending(); ++unreplied) {
      if (const auto frame = sponsor_.visit.receive(Clock::now() + between_answers)) {
        return decode<Notice>(*frame);
      }
      check_patience();
      sponsor_.visit.send(encode(Answer{}));
    }
    check_unaltered(sponsor_.visit, "the job");
    return std::nullopt;
  }

  void check_patience() {
    constexpr std::string_view wait = "waiting for the job to take this process in with grow()";
    // `hocket run` ends a replacement that is not needed, and steps may be long.
    if (!variable(desk_variable) &&
        Clock::now() >= self_.deadline() + (is_called_ ? overtime : 0s)) {
      fail(ErrorCode::timeout, "init timed out after {} {}",
           describe_duration(self_.settings.timeout), wait);
    }
    if (Clock::now() > self_.start + warn_after && !std::exchange(has_warned_, true)) {
      warn(fmt::format("init is still {}", wait));
    }
  }

  const Participant& self_;
  const Sponsor& sponsor_;
  Application application_;
  std::optional<Ip> dialled_from_;
  Listeners listeners_;
  OnLoop<Acceptor> refuser_{sponsor_.loop};
  bool is_seated_ = false;
  bool is_called_ = false;
  bool has_warned_ = false;
};

}  // namespace

Application application_of(const Participant& self, bool to_meeting) {
  Application application{self.as_new_peer(), self.settings.channel, self.settings.encryption};
  if (to_meeting) {
    application.claim = {
        self.rank, self.size, self.settings.timeout.count(),
        std::chrono::ceil<std::chrono::milliseconds>(self.deadline() - Clock::now()).count()};
  }
  return application;
}

Answer listen_and_answer(const Participant& self, Peer& own, const std::optional<Ip>& outward,
                         Listeners& listeners) {
  try {
    listeners = self.listen_as(own, outward);
    return {own};
  } catch (const Error& error) {
    return {own, reason_in(error)};  // For rank 0 to pass on to all.
  }
}

Admission admitted_by(Notice admission, const Peer& own, Listeners listeners, std::string secret) {
  std::vector<Peer>& peers = admission.members;
  const auto entry = std::ranges::find(peers, own.id, &Peer::id);
  if (entry == peers.end()) {
    fail(ErrorCode::rendezvous, "cannot join the job: a member sent a malformed reply");
  }
  const auto rank = static_cast<int>(entry - peers.begin());
  const Crowding crowding = crowding_among(peers, *entry);
  return {
      {rank, std::move(peers), {admission.salt, std::move(secret)}, crowding, std::move(listeners)},
      admission.group,
      std::move(admission.lineage)};
}

std::optional<Admission> apply(const Participant& self, const Sponsor& sponsor, Setback& setback) {
  return Newcomer(self, sponsor).run(setback);
}

void check_unaltered(Visit& visit, std::string_view whom) {
  if (const auto ending = visit.ending(); ending && ending->error == EBADMSG) {
    fail(ErrorCode::system, "the connection from this process to {} broke during init: {}", whom,
         explain_ending(EBADMSG));
  }
}

std::string describe_versions(std::string_view other, std::uint32_t its_version,
                              std::string_view self) {
  return fmt::format(
      "ranks disagree on the protocol version; run the same release of hocket on all\n  {} speaks "
      "version {}\n  {} speaks version {}",
      other, its_version, self, protocol_version);
}

}  // namespace hocket::detail::meeting
