#include "mesh/joining/founding.hpp"

#include <algorithm>
#include <cerrno>
#include <list>
#include <utility>

#include "base/text.hpp"
#include "mesh/joining/clones.hpp"
#include "mesh/joining/newcomer.hpp"
#include "mesh/joining/reception.hpp"
#include "mesh/joining/seating.hpp"
#include "net/acceptor.hpp"
#include "net/own_user.hpp"
#include "rendezvous/user_key.hpp"

namespace hocket::detail::meeting {

namespace {

using namespace std::chrono_literals;

/// The calling thread waits and serves the method, whose calls may block. Whatever changes in the
/// members belongs to the loop's thread.
class Founding {
 public:
  Founding(const Participant& self, EventLoop& loop, RendezvousMethod& method)
      : self_(self), loop_(loop), method_(method) {}
  Founding(const Founding&) = delete;

  ~Founding() {
    loop_.run_and_wait([this] {
      entrances_.clear();
      unnamed_.clear();
      reception_.close();
    });
  }

  Admission run(Door door) {
    try {
      open(std::move(door));
      wait_until(&Seating::is_full);
      // Before anyone is let go: a rank's next init() must not find this meeting.
      close_door();
      Listeners listeners = have_all_listen();
      Notice admission;
      admission.kind = Notice::Kind::admit;
      admission.salt = random_key();
      admission.needs_secret = !self_.users_secret().empty();
      loop_.run_and_wait([&] { admission.members = seating_.peers(); });
      reception_.conclude(Lineage::world, admission);
      await(
          std::max(self_.deadline(), Clock::now() + 1s), [&] { return !reception_.has_unsent(); },
          1ms);
      return admitted_by(std::move(admission), own_.peer, std::move(listeners),
                         self_.users_secret());
    } catch (const Error& error) {
      tell_everyone(error);
      throw;
    }
  }

 private:
  // On the calling thread.

  void open(Door door) {
    const Credentials by_kernel = credentials_for_door(self_, door.invitation, Entrance::local);
    const Credentials by_key{
        .encrypts = true,
        .name = by_kernel.name,
        .fetch_key = [this, invitation = door.invitation] { return key_for(invitation); }};
    Acceptor::Handlers handlers{
        [this](std::shared_ptr<Connection> guest) { await_application(std::move(guest)); },
        std::bind_front(&Founding::on_rejected, this),
        std::bind_front(&Founding::on_trouble, this)};
    loop_.run_and_wait([&] {
      key_.reset();
      entrances_.emplace_back(loop_, std::move(door.tcp), by_key, handlers);
      if (door.local) {
        handlers.may_try = leads_to_own_user;
        entrances_.emplace_back(loop_, std::move(door.local), by_kernel, handlers);
      }
    });
  }

  void stop_listening() {
    loop_.run_and_wait([this] { entrances_.clear(); });
  }

  void close_door() {
    if (std::exchange(door_is_open_, false)) {
      stop_listening();
      method_.close();
    }
  }

  /// Asks the loop's thread until `is_done`, and reminds the method meanwhile.
  bool await(TimePoint until, const std::function<bool()>& is_done, Duration between_looks = 50ms) {
    for (bool done = false; Clock::now() < until;) {
      const Duration pause =
          std::clamp<Duration>((Clock::now() - self_.start) / 8, 1ms, between_looks);
      changed_.await(std::min(until, Clock::now() + pause), [&] {
        loop_.run_and_wait([&] { done = is_done(); });
        return done;
      });
      if (done) {
        return true;
      }
      if (door_is_open_ && method_.remind()) {
        stop_listening();
        open(method_.open().value());
      }
    }
    return false;
  }

  void wait_until(bool (Seating::*is_done)() const) {
    const auto check = [&] {
      if (failure_) {
        throw Error(*failure_);
      }
      return (seating_.*is_done)() || Clock::now() >= deadline_;
    };
    // It may be past that time already, with nobody missing.
    if (!await(std::max(self_.start + warn_after, Clock::now() + 1s), check) &&
        !std::exchange(has_warned_, true)) {
      loop_.run_and_wait([&] { warn("init is still waiting for " + describe_awaited()); });
    }
    await(TimePoint::max(), check);
    loop_.run_and_wait([&] {
      if (!(seating_.*is_done)()) {
        throw make_error(ErrorCode::timeout,
                         fmt::format("init timed out after {} waiting for {}",
                                     describe_duration(timeout_), describe_awaited()),
                         seating_.awaited_ranks());
      }
    });
  }

  Listeners have_all_listen() {
    std::optional<Ip> outward;
    loop_.run_and_wait([&] {
      seating_.assign_ranks();
      outward = outward_;
    });
    reception_.call(Lineage::world, self_.size, outward);
    Listeners listeners;
    const Answer own = listen_and_answer(self_, own_.peer, outward, listeners);
    loop_.run_and_wait([&] { on_acceptance(own_.peer.id, own); });
    wait_until(&Seating::are_all_listening);
    return listeners;
  }

  /// Ranks that are still on their way should hear the cause too, so the door stays open a moment.
  /// After a disagreement it is not known how many they are.
  void tell_everyone(const Error& error) {
    loop_.run_and_wait([&] { failure_ = error; });
    reception_.turn_all_away(Notice::refusing(error));
    const bool may_be_more = error.code() == ErrorCode::rendezvous;
    try {
      await(std::min(self_.deadline(), Clock::now() + (may_be_more ? 2000ms : 750ms)),
            [&] { return !door_is_open_ || (!may_be_more && applications_ + 1 >= self_.size); });
      close_door();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
    }
  }

  // On the loop's thread.

  void end_with(ErrorCode code, const std::string& message, std::vector<int> ranks = {}) {
    failure_ = failure_.value_or(make_error(code, message, std::move(ranks)));
    changed_.notify();
  }

  void end_as_altered(const std::string& guest) {
    end_with(ErrorCode::system,
             fmt::format("the connection from {} to rank 0 broke during init: {}", guest,
                         explain_ending(EBADMSG)));
  }

  [[nodiscard]] std::string describe_awaited() const {
    return seating_.describe_awaited() + method_.caveat() +
           (turned_away_.empty() ? "" : "\n  " + turned_away_);
  }

  Key key_for(const Invitation& invitation) {
    try {
      key_ = key_ ? *key_ : credentials_for_door(self_, invitation, Entrance::tcp).key;
    } catch (const Error& error) {
      key_trouble_ = "; besides, " + reason_in(error);
    }
    return key_.value_or(random_key());
  }

  void on_rejected(const SocketAddress& from, const Handshake& handshake, int error) {
    const std::string guest = from.family() == AF_UNIX
                                  ? "a process on this host"
                                  : "the process at " + Ip::of(from).at(from.port()).to_string();
    if (handshake.state() == Handshake::State::wrong_version) {
      end_with(ErrorCode::rendezvous,
               describe_versions(guest, handshake.peer_version(), describe(own_)));
    } else if (error == EBADMSG) {
      end_as_altered(guest);
    } else if (handshake.state() == Handshake::State::under_way ||
               handshake.state() == Handshake::State::not_hocket ||
               handshake.state() == Handshake::State::accepted) {
      return;
    } else if (handshake.peer_version() != protocol_version) {
      note_stranger(
          fmt::format("{} was turned away: it speaks protocol version {}, not {}; run the same "
                      "release of hocket on all",
                      guest, handshake.peer_version(), protocol_version));
    } else if (handshake.agrees_on_name() && from.family() == AF_UNIX) {
      note_stranger(guest + " was turned away: it has another HOCKET_SECRET");
    } else if (handshake.agrees_on_name()) {
      note_stranger(fmt::format("{} was turned away: it has another key{}. If it is one of ours:{}",
                                guest, key_trouble_, advise_on_keys()));
    }
  }

  void note_stranger(const std::string& report) {
    if (std::exchange(turned_away_, report).empty()) {
      warn(report);
    }
  }

  void on_trouble(int error) {
    if (error == EMFILE || error == ENFILE) {
      end_with(
          ErrorCode::system,
          fmt::format(
              "rank 0 needs a file descriptor for each rank while they meet, and ran out after {}; "
              "raise the hard limit of `ulimit -n`",
              applications_));
    }
  }

  void await_application(std::shared_ptr<Connection> connection) {
    const auto entry = unnamed_.insert(unnamed_.end(), std::move(connection));
    (*entry)->set_handlers({
        .on_frame =
            [this, entry](const std::string& frame, Descriptor /*attached*/) {
              std::shared_ptr<Connection> guest = std::move(*entry);
              unnamed_.erase(entry);
              const std::optional<Letter> letter = decode_letter(frame);
              const auto* application =
                  letter ? std::get_if<Application>(&letter->message) : nullptr;
              if (application != nullptr && application->claim) {
                reception_.receive(std::move(guest), Lineage::world, *application);
              }
            },
        .on_end =
            [this, entry](Connection::Ending, int error) {
              if (error == EBADMSG) {
                end_as_altered("a rank");
              }
              unnamed_.erase(entry);
            },
    });
  }

  std::optional<Notice> seat(Application guest, const Connection& connection) {
    ++applications_;
    changed_.notify();
    const SeatClaim claim = *guest.claim;
    if (claim.dialled_from) {
      const Ip reached_at = Ip::of(SocketAddress::local_end_of(connection.socket()));
      clones_.tell_apart(guest.peer, *claim.dialled_from, reached_at);
      outward_ = outward_ || guest.peer.host == own_.peer.host ? outward_ : reached_at;
    }
    const std::chrono::milliseconds patience(
        std::clamp<std::int64_t>(claim.patience_ms, 0, longest_wait / 1ms));
    if (Clock::now() + patience < deadline_) {
      deadline_ = Clock::now() + patience;
      timeout_ = Duration(claim.timeout_ns);
    }
    try {
      if (!failure_) {
        seating_.add(std::move(guest));
      }
    } catch (const Error& error) {
      failure_ = error;
    }
    return failure_ ? std::optional(Notice::refusing(*failure_)) : std::nullopt;
  }

  void on_acceptance(ProcessId id, const Answer& answer) {
    if (!answer.problem.empty()) {
      end_with(ErrorCode::rendezvous,
               fmt::format("{} cannot listen: {}", describe(seating_[id]), answer.problem),
               rank_of(seating_[id]));
    } else if (answer.accepts->id == id) {
      seating_.note_listening(*answer.accepts);
      changed_.notify();
    }
  }

  void on_leaving(ProcessId id, int error) {
    const std::string guest = describe(seating_[id]);
    error == EBADMSG
        ? end_as_altered(guest)
        : end_with(ErrorCode::peer_failed, guest + " died during init", rank_of(seating_[id]));
  }

  const Participant& self_;
  EventLoop& loop_;
  RendezvousMethod& method_;
  Application own_ = application_of(self_, true);
  bool door_is_open_ = true;
  bool has_warned_ = false;
  FutexEvent changed_;

  Seating seating_{own_};
  Clones clones_{own_.peer.host};
  int applications_ = 0;
  std::optional<Ip> outward_;                  // At which another host reached this one.
  TimePoint deadline_ = self_.deadline();      // The earliest of any rank that has come.
  Duration timeout_ = self_.settings.timeout;  // That rank's.
  std::optional<Error> failure_;
  std::optional<Key> key_;
  std::string key_trouble_;
  std::string turned_away_;
  std::list<Acceptor> entrances_;
  std::list<std::shared_ptr<Connection>> unnamed_;
  Reception reception_{loop_,
                       {[this](GroupId, const Application& guest, const Connection& connection) {
                          return seat(guest, connection);
                        },
                        std::bind_front(&Founding::on_acceptance, this),
                        std::bind_front(&Founding::on_leaving, this)}};
};

}  // namespace

Admission found(const Participant& self, EventLoop& loop, RendezvousMethod& method, Door door) {
  return Founding(self, loop, method).run(std::move(door));
}

}  // namespace hocket::detail::meeting
