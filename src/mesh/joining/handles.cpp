#include "mesh/joining/handles.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "mesh/joining/newcomer.hpp"
#include "mesh/members.hpp"
#include "net/own_user.hpp"
#include "rendezvous/interface_list.hpp"
#include "rendezvous/invitation.hpp"
#include "rendezvous/stream.hpp"
#include "rendezvous/user_key.hpp"

namespace hocket::detail {

namespace {

struct Handle {
  Application bearer;  ///< With its addresses for other hosts.
  Key salt{};
  bool needs_secret = false;
  bool listens_on_loopback = false;  ///< And so maybe nowhere else yet.

  void fields(auto& visit) { visit(bearer, listens_on_loopback); }

  /// It depends on all of the handle, so that an altered one opens nothing.
  [[nodiscard]] Key key_between_hosts(const meeting::Participant& self) const {
    try {
      return sign(JobKeys{salt, needs_secret ? self.users_secret() : meeting::user_key()}.job(),
                  encode(*this));
    } catch (const Error& error) {
      fail(error.code(), "{}{}", meeting::reason_in(error), meeting::advise_on_keys());
    }
  }
};

Handle handle_for(Peer peer, const Mesh& mesh) {
  const meeting::Participant& self = mesh.participant();
  peer.world_rank.reset();  // Each is rank 0 of a world of its own.
  if (meeting::Ip::of(peer.tcp_address).is_loopback() && !self.interface()) {
    const std::vector<meeting::Interface> for_gloo = meeting::interfaces_set_for_gloo();
    const std::vector<meeting::Ip> ips =
        for_gloo.empty() ? meeting::ips_to_advertise() : std::vector{for_gloo.front().ip};
    peer.tcp_address = ips.empty() ? peer.tcp_address : ips.front().at(peer.tcp_address.port());
  }
  return {{std::move(peer), self.settings.channel, self.settings.encryption},
          sign(mesh.keys().salt, "handle"),
          !self.users_secret().empty(),
          !self.interface()};
}

Handle own_handle(Mesh& mesh) {
  const meeting::Participant& self = mesh.participant();
  mesh.start_listening([&](const Peer& peer) {
    const Handle handle = handle_for(peer, mesh);
    return handle.needs_secret || !handle.listens_on_loopback ? handle.key_between_hosts(self)
                                                              : random_key();
  });
  return handle_for(mesh.registry()[mesh.registry().self()], mesh);
}

Handle parse_handle(const std::string& text, int rank) {
  const Invitation invitation = Invitation::from_text(text).value_or(Invitation());
  const std::string_view enclosure = invitation.enclosure;
  const auto version = decode<std::uint32_t>(enclosure.substr(0, sizeof protocol_version));
  if (version && version != protocol_version) {
    fail(ErrorCode::rendezvous, "{}",
         meeting::describe_versions(fmt::format("handle {}", rank), *version));
  }
  std::optional<Handle> handle =
      version ? decode<Handle>(enclosure.substr(sizeof *version)) : std::nullopt;
  if (!handle) {
    refuse("handle {} is not a handle of hocket's, or is cut short, or another release wrote it",
           rank);
  }
  handle->salt = invitation.salt;
  handle->needs_secret = invitation.needs_secret;
  return *handle;
}

void check_agreement(const Handle& handle, const Handle& own, int rank) {
  const auto compare = [&](std::string_view what, const auto& describe) {
    if (describe(handle) != describe(own)) {
      throw make_error(ErrorCode::rendezvous,
                       fmt::format("ranks disagree on {}\n  {}: {}\n  this process: {}", what,
                                   Members::describe_member(rank, handle.bearer.peer),
                                   describe(handle), describe(own)),
                       {rank});
    }
  };
  compare("the channel", [](const Handle& each) { return to_string(each.bearer.channel); });
  compare("HOCKET_ENCRYPT", [](const Handle& each) { return to_string(each.bearer.encryption); });
  compare("HOCKET_SECRET", [](const Handle& each) {
    return std::string_view(each.needs_secret ? "set" : "not set");
  });
}

/// Finds out the key of a process that is named for the first time.
class Introducer {
 public:
  Introducer(Mesh& mesh, const Handle& handle, int rank, TimePoint deadline)
      : mesh_(mesh), handle_(handle), peer_(handle.bearer.peer), rank_(rank), deadline_(deadline) {}

  void introduce_neighbour() {
    const meeting::Participant& self = mesh_.participant();
    const Key key = handle_.needs_secret ? handle_.key_between_hosts(self) : ask_at_status_door();
    if (handle_.listens_on_loopback && (handle_.needs_secret || !self.interface())) {
      peer_.tcp_address = meeting::loopback_ips().front().at(peer_.tcp_address.port());
    }
    mesh_.registry().introduce(peer_, key);
  }

  void introduce_from_afar() {
    const Key key = handle_.key_between_hosts(mesh_.participant());
    for (meeting::Backoff backoff; !is_let_in({key, false, peer_.id}); backoff.pause(deadline_)) {
      if (Clock::now() >= deadline_) {
        throw blame(ErrorCode::timeout, fmt::format("has not called it, or cannot be reached at {}",
                                                    peer_.tcp_address.to_string()));
      }
    }
    mesh_.registry().introduce(peer_, key);
  }

 private:
  [[nodiscard]] Error blame(ErrorCode code, const std::string& complaint) const {
    return make_error(
        code, fmt::format("reconfigure: {} {}", Members::describe_member(rank_, peer_), complaint),
        {rank_});
  }

  Key ask_at_status_door() {
    Descriptor socket = start_connecting(status_door_of(peer_));
    if (!socket) {
      throw blame(ErrorCode::peer_failed, "has ended");
    }
    if (!leads_to_own_user(socket)) {
      throw blame(ErrorCode::rendezvous,
                  "is not known to be this user's; give all the same HOCKET_SECRET");
    }
    Visit visit(mesh_.loop(), std::move(socket), status_door_key());
    if (visit.await_entry(deadline_)) {
      visit.send({});
    }
    const auto answer =
        decode<Introduction>(visit.receive(deadline_).value_or("")).value_or(Introduction());
    for (const auto& [peer, credentials] : answer.processes) {
      if (peer.id == peer_.id) {
        peer_ = peer;  // Its own word, where the handle may have been altered.
        peer_.world_rank.reset();
        return credentials.key;
      }
    }
    throw visit.ending() ? blame(ErrorCode::peer_failed, "has ended")
                         : blame(ErrorCode::timeout, "does not answer");
  }

  bool is_let_in(const Credentials& credentials) {
    Descriptor socket = start_connecting(peer_.tcp_address);
    if (!socket) {
      return false;
    }
    Visit visit(mesh_.loop(), std::move(socket), credentials);
    const bool has_entered =
        visit.await_entry(std::min(deadline_, Clock::now() + std::chrono::seconds(4)));
    if (const auto ending = visit.ending();
        ending && ending->handshake.state() == Handshake::State::wrong_key) {
      throw ending->handshake.agrees_on_name()
          ? blame(ErrorCode::rendezvous, "has another key" + meeting::advise_on_keys())
          : blame(ErrorCode::peer_failed, "has ended");
    }
    return has_entered;
  }

  Mesh& mesh_;
  const Handle& handle_;
  Peer peer_;
  int rank_;
  TimePoint deadline_;
};

}  // namespace

std::string write_handle(Mesh& mesh) {
  const Handle handle = own_handle(mesh);
  Invitation invitation = Invitation::naming(std::array{&handle.bearer.peer}, Lineage::world,
                                             {handle.salt, mesh.keys().secret});
  invitation.enclosure = encode(protocol_version, handle);
  return invitation.to_text();
}

std::vector<int> read_handles(Mesh& mesh, const std::vector<std::string>& texts, Duration timeout) {
  const Handle own = own_handle(mesh);
  const Peer& self = own.bearer.peer;
  std::vector<Handle> handles;
  std::set<ProcessId> named;
  for (int rank = 0; rank < std::ssize(texts); ++rank) {
    const Peer& peer = handles.emplace_back(parse_handle(texts[rank], rank)).bearer.peer;
    check_agreement(handles.back(), own, rank);
    if (!named.insert(peer.id).second) {
      refuse("reconfigure: `handles` names pid {} on {} twice", peer.pid, peer.host_name);
    }
  }
  if (!named.contains(self.id)) {
    refuse("reconfigure: `handles` lacks this process's own");
  }
  const auto is_near = [&](const Handle& handle) { return handle.bearer.peer.host == self.host; };
  if (!std::ranges::all_of(handles, is_near)) {
    mesh.listen_also_at(self.tcp_address, own.key_between_hosts(mesh.participant()));
  }
  const TimePoint deadline = Clock::now() + timeout;
  std::vector<int> processes;
  for (int rank = 0; rank < std::ssize(handles); ++rank) {
    const int known = mesh.registry().number_of(handles[rank].bearer.peer.id);
    if (mesh.registry()[known].tcp_address.port() == 0) {
      Introducer introducer(mesh, handles[rank], rank, deadline);
      is_near(handles[rank]) ? introducer.introduce_neighbour() : introducer.introduce_from_afar();
    }
    processes.push_back(known);
  }
  return processes;
}

}  // namespace hocket::detail
