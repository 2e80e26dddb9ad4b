#include "mesh/contacts.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/errors.hpp"
#include "rendezvous/addresses.hpp"

namespace hocket::detail {

namespace {

/// Flows take a process's interfaces in turn.
const SocketAddress& address_for_flow(const Peer& peer, std::size_t flow) {
  const std::size_t turn = flow % (1 + peer.more_tcp_addresses.size());
  return turn == 0 ? peer.tcp_address : peer.more_tcp_addresses[turn - 1];
}

}  // namespace

Contacts::Contacts(EventLoop& loop, Registry& registry, const Liveness& liveness,
                   Encryption encryption, Observer& observer)
    : loop_(loop),
      registry_(registry),
      liveness_(liveness),
      encryption_(encryption),
      observer_(observer) {}

Credentials Contacts::credentials_for(int peer) const {
  const auto& [process, key] = registry_.entry(peer);
  // A newcomer on a clone of this virtual machine claims this host, but has another address.
  const bool encrypts = encrypts_between(process, registry_[registry_.self()], encryption_) ||
                        (encryption_ != Encryption::never && process.tcp_address.port() != 0 &&
                         !meeting::Ip::of(process.tcp_address).is_local());
  return {key, encrypts, process.id};
}

void Contacts::accept_from(Listeners listeners, const Key& key) {
  listeners.tcp.push_back(std::move(listeners.local));
  for (Descriptor& listener : listeners.tcp) {
    if (listener) {
      // The dialler knows where both ends are, so it decides on encryption.
      acceptors_.emplace_back(
          loop_, std::move(listener), Credentials{key, false, registry_[registry_.self()].id},
          Acceptor::Handlers{[this](const auto& connection) { await_hello(connection); }});
    }
  }
}

Contacts::~Contacts() {
  for (const auto& [peer, contact] : contacts_) {
    for (const Line& line : contact.lines) {
      line.connection->send(encode_letter(0, Goodbye{}));
    }
  }
}

void Contacts::connect(int peer) {
  Contact& contact = contacts_[peer];
  const Peer& target = registry_[peer];
  if (contact.departure || contact.presumed || contact.dialler || !contact.lines.empty() ||
      target.tcp_address.port() == 0) {
    return;
  }
  keep_watch_on(peer);
  std::vector<SocketAddress> addresses{target.tcp_address};
  if (target.host == registry_[registry_.self()].host && target.unix_address.length() > 0) {
    addresses.insert(addresses.begin(), target.unix_address);
  }
  contact.dialler = std::make_shared<Dialler>(
      loop_, std::move(addresses), credentials_for(peer), liveness_,
      Dialler::Handlers{
          .on_connected =
              [this, peer, &contact](std::shared_ptr<Connection> connection) {
                contact.dialler.reset();
                const bool is_lower = registry_[registry_.self()].id < registry_[peer].id;
                adopt(peer,
                      {std::move(connection), (2 * ++contact.lines_dialled) + (is_lower ? 1 : 0)});
              },
          .on_refused =
              [this, peer, &contact] {
                contact.dialler.reset();
                if (contact.lines.empty() && !contact.presumed) {
                  contact.was_reset ? presume_ended(peer) : depart(peer, Departure::vanished);
                }
              },
          .on_setback = [this, peer](int error) { observer_.on_setback(peer, error, {}); },
      });
  contact.dialler->start();
}

void Contacts::send(int peer, std::string frame, std::shared_ptr<const Descriptor> attached) {
  constexpr std::size_t most_for_lost_host = 4096;  // Its groups have failed, but still ask it.
  Contact& contact = contacts_[peer];
  if (contact.departure || (contact.is_silent && contact.letters.pending() >= most_for_lost_host)) {
    return;
  }
  contact.letters.add(std::move(frame), std::move(attached));
  contact.lines.empty() ? connect(peer)
                        : contact.letters.write_to(*contact.lines.front().connection);
}

void Contacts::open_stream(int peer, GroupId group, Stream stream) {
  connect(peer);  // Only a control connection can say why a stream has ended.
  Contact& contact = contacts_[peer];
  if (contact.departure) {
    return;
  }
  const Peer& self = registry_[registry_.self()];
  const SocketAddress address = address_for_flow(registry_[peer], stream.flow);
  const auto entry = contact.stream_diallers.emplace(contact.stream_diallers.end());
  const auto on_failure = [=, this, &contact](int error) {
    const bool is_busy = error == 0 || error == EAGAIN || error == ECONNRESET;
    const bool is_optional = stream.flow > 0 && error != EBADMSG;
    if (error == ECONNREFUSED || (is_optional && !is_busy)) {
      contact.stream_diallers.erase(entry);
    }
    if (!is_optional) {
      observer_.on_setback(peer, error, group);
    } else if (!is_busy) {
      give_up_flow(peer, address, error);
    }
  };
  *entry = std::make_shared<Dialler>(
      loop_, std::vector{address}, credentials_for(peer), liveness_,
      Dialler::Handlers{
          .on_connected =
              [=, this, &contact, &self](const std::shared_ptr<Connection>& connection) {
                contact.stream_diallers.erase(entry);
                connection->send(encode_letter(group, Hello{self.id, stream}));
                observer_.on_stream(peer, group, stream, connection->release());
              },
          .on_refused = [on_failure] { on_failure(ECONNREFUSED); },
          .on_setback = on_failure,
      });
  // Where interfaces share a subnet, routing rules choose among them by the source address.
  if (stream.flow > 0 && !self.more_tcp_addresses.empty() &&
      self.more_tcp_addresses.size() == registry_[peer].more_tcp_addresses.size()) {
    (*entry)->dial_from(meeting::Ip::of(address_for_flow(self, stream.flow)).at(0));
  }
  (*entry)->start();
}

void Contacts::give_up_flow(int peer, const SocketAddress& address, int error) {
  const Peer& target = registry_[peer];
  if (address.to_string() != target.tcp_address.to_string() && !contacts_[peer].lines.empty() &&
      !std::exchange(has_warned_of_interface_, true)) {
    warn(fmt::format("cannot reach {} at {}, so large transfers go without that interface: {}",
                     target.host_name, address.to_string(), errno_text(error)));
  }
}

void Contacts::await_hello(const std::shared_ptr<Connection>& connection) {
  liveness_.retry_briskly(connection->socket());
  liveness_.probe(connection->socket());
  const auto entry = unnamed_.insert(unnamed_.end(), connection);
  connection->set_handlers({
      .on_frame =
          [this, entry](const std::string& frame, Descriptor /*attached*/) {
            std::shared_ptr<Connection> named = std::move(*entry);
            unnamed_.erase(entry);
            std::optional<Letter> letter = decode_letter(frame);
            if (!letter) {
              return;
            }
            const Hello* hello = std::get_if<Hello>(&letter->message);
            if (hello == nullptr) {
              observer_.on_visitor(std::move(named), std::move(*letter));
            } else if (const int peer = registry_.number_of(hello->process); hello->stream) {
              observer_.on_stream(peer, letter->group, *hello->stream, named->release());
            } else {
              contacts_[peer].greeted = true;
              adopt(peer, {std::move(named), hello->connection});
            }
          },
      .on_end = [this, entry](Connection::Ending, int) { unnamed_.erase(entry); },
  });
}

void Contacts::adopt(int peer, Line line) {
  line.connection->set_handlers({
      .on_frame = [this, peer](const std::string& frame,
                               Descriptor attached) { on_frame(peer, frame, std::move(attached)); },
      .on_end = [this, peer, name = line.name](Connection::Ending ending,
                                               int error) { on_end(peer, name, ending, error); },
  });
  line.connection->send(encode_letter(0, Hello{registry_[registry_.self()].id, {}, line.name}));
  keep_watch_on(peer);
  Contact& contact = contacts_[peer];
  contact.presumed.reset();
  contact.is_silent = false;
  contact.was_reset = false;
  contact.lines.push_back(std::move(line));
  if (contact.lines.size() == 1) {
    contact.letters.write_to(*contact.lines.front().connection);
    observer_.on_connected(peer);
  }
}

void Contacts::drop_line(int peer, std::uint64_t name) {
  Contact& contact = contacts_[peer];
  const auto line = std::ranges::find(contact.lines, name, &Line::name);
  if (line == contact.lines.end()) {
    return;
  }
  if (line == contact.lines.begin()) {
    contact.letters.rewind();
  }
  contact.lines.erase(line);
  if (!contact.lines.empty()) {
    contact.letters.write_to(*contact.lines.front().connection);
  }
}

void Contacts::on_frame(int peer, const std::string& frame, Descriptor attached) {
  std::optional<Letter> letter = decode_letter(frame);
  if (!letter) {
    return;
  }
  if (std::holds_alternative<Hello>(letter->message)) {
    contacts_[peer].greeted = true;
  } else if (std::holds_alternative<Goodbye>(letter->message)) {
    contacts_[peer].said_goodbye = true;
  } else if (const auto* numbered = std::get_if<Numbered>(&letter->message)) {
    on_numbered(peer, *numbered);
  } else if (const auto* receipt = std::get_if<Receipt>(&letter->message)) {
    contacts_[peer].letters.take_receipt(receipt->through);
  } else {
    observer_.on_letter(peer, std::move(*letter), std::move(attached));
  }
}

void Contacts::on_numbered(int peer, const Numbered& numbered) {
  Contact& contact = contacts_[peer];
  if (!std::exchange(contact.owes_receipt, true)) {
    loop_.post([&contact, alive = std::weak_ptr(alive_)] {  // One for all that have come.
      if (!alive.expired() && std::exchange(contact.owes_receipt, false) &&
          !contact.lines.empty()) {
        contact.lines.front().connection->send(
            encode_letter(0, Receipt{contact.letters.admitted()}));
      }
    });
  }
  std::optional<Letter> letter = decode_letter(numbered.letter);
  if (!contact.letters.admit(numbered.number) || !letter) {
    return;
  }
  if (const auto* lost = std::get_if<ConnectionLost>(&letter->message)) {
    drop_line(peer, lost->connection);
  } else {
    observer_.on_letter(peer, std::move(*letter), {});
  }
}

void Contacts::on_end(int peer, std::uint64_t line, Connection::Ending ending, int error) {
  Contact& contact = contacts_[peer];
  const bool is_remote = registry_[peer].host != registry_[registry_.self()].host;
  if (error != 0 && is_remote && !contact.said_goodbye) {
    contact.letters.add(encode_letter(0, ConnectionLost{line}), {});
  }
  drop_line(peer, line);
  if (error == EBADMSG) {
    observer_.on_setback(peer, error, {});
    connect(peer);  // So that it hears why the group has failed.
    return;
  }
  if (!contact.lines.empty()) {
    return;
  }
  if (contact.said_goodbye) {
    depart(peer, Departure::exited);
  } else if (Liveness::means_silence(error)) {
    note_silence(peer, true);
    connect(peer);  // To learn when its host is back.
  } else if (ending == Connection::Ending::hung_up) {
    // A kernel that gave up during an outage resets the connection too. Only the living answer.
    if (error != 0 && is_remote) {
      connect(peer);
      contact.was_reset = contact.dialler != nullptr;
    }
    if (!contact.was_reset) {
      presume_ended(peer);
    }
  }
}

void Contacts::presume_ended(int peer) {
  constexpr int turns_for_last_words = 50;
  Contact& contact = contacts_[peer];
  // A process that had not yet learnt who we are owed us no goodbye.
  contact.presumed =
      std::make_shared<Departure>(contact.greeted ? Departure::died : Departure::vanished);
  await_last_words(peer, turns_for_last_words);
}

// If both ranks dialled, the peer's last words may lie on a connection whose handshake we have yet
// to finish. Mostly they are in the kernel already, but a lost packet holds them up.
void Contacts::await_last_words(int peer, int turns) {
  constexpr Duration turn = std::chrono::milliseconds(10);
  loop_.post_after(turn, [=, this, weak = std::weak_ptr(contacts_[peer].presumed)] {
    if (const auto presumed = weak.lock(); presumed && contacts_[peer].lines.empty()) {
      const bool may_yet_come = turns > 1 && (contacts_[peer].dialler || !unnamed_.empty());
      may_yet_come ? await_last_words(peer, turns - 1) : depart(peer, *presumed);
    }
  });
}

void Contacts::depart(int peer, Departure departure) {
  Contact& contact = contacts_[peer];
  if (!contact.departure) {
    contact = {.departure = departure};
    observer_.on_departure(peer, departure);
  }
}

void Contacts::keep_watch_on(int peer) {
  if (!keeps_watch_ && registry_[peer].host != registry_[registry_.self()].host) {
    keeps_watch_ = true;
    loop_.post([this, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) {
        look_for_silence();
      }
    });
  }
}

void Contacts::look_for_silence() {
  constexpr int timeouts_until_forgotten = 10;  // If it comes back later, it dials us.
  for (auto& [peer, contact] : contacts_) {
    if (!contact.lines.empty()) {
      const auto is_unanswered = [&](const Line& line) {
        return Liveness::silence_on(line.connection->socket()) >= liveness_.host_timeout();
      };
      note_silence(peer, std::ranges::all_of(contact.lines, is_unanswered));
    } else if (contact.dialler && contact.dialler->silence() >= liveness_.host_timeout()) {
      note_silence(peer, true);
      if (contact.dialler->silence() / timeouts_until_forgotten >= liveness_.host_timeout()) {
        contact.dialler.reset();
        contact.stream_diallers.clear();
        contact.was_reset = false;
      }
    }
  }
  const Duration pause = std::clamp<Duration>(
      liveness_.host_timeout() / 10, std::chrono::milliseconds(100), std::chrono::seconds(1));
  loop_.post_after(pause, [this, alive = std::weak_ptr(alive_)] {
    if (!alive.expired()) {
      look_for_silence();
    }
  });
}

void Contacts::note_silence(int peer, bool is_silent) {
  if (!std::exchange(contacts_.at(peer).is_silent, is_silent) && is_silent) {
    contacts_.at(peer).stream_diallers.clear();  // Their groups are about to fail.
    observer_.on_silence(peer);
  }
}

bool Contacts::is_silent(int peer) const {
  const auto found = contacts_.find(peer);
  return found != contacts_.end() && found->second.is_silent;
}

std::vector<int> Contacts::connected_peers() const {
  std::vector<int> peers;
  for (const auto& [peer, contact] : contacts_) {
    if (!contact.lines.empty()) {
      peers.push_back(peer);
    }
  }
  return peers;
}

std::optional<Departure> Contacts::departure_of(int peer) const {
  const auto found = contacts_.find(peer);
  return found == contacts_.end() ? std::nullopt : found->second.departure;
}

bool Contacts::has_unsent() const {
  return std::any_of(contacts_.begin(), contacts_.end(), [](const auto& entry) {
    const Contact& contact = entry.second;
    if (contact.is_silent || contact.dialler) {
      return !contact.is_silent;
    }
    const bool has_pending = contact.letters.pending() > 0;
    if (contact.lines.empty()) {
      return has_pending && !contact.presumed;
    }
    // A stopped process sends no receipt, but its kernel answers for it.
    const Connection& connection = *contact.lines.front().connection;
    return has_pending ? connection.has_unacknowledged() : connection.has_unsent();
  });
}

}  // namespace hocket::detail
