#include "mesh/mesh.hpp"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

namespace hocket::detail {

namespace {

constexpr std::size_t closed_groups_remembered = 256;
constexpr Duration between_reminders = std::chrono::milliseconds(1);
/// A vote may have kept a host that is back, before our own connections to it have resumed.
constexpr Duration time_to_resume = std::chrono::seconds(6);

Mesh::Recipient::Delivery delivery_of(EarlyMail::Item item) {
  return [held = std::make_shared<EarlyMail::Item>(std::move(item))](Mesh::Recipient& recipient) {
    if (held->stream) {
      recipient.on_stream(held->peer, *std::get<Hello>(held->message).stream,
                          std::move(held->stream));
    } else {
      recipient.on_message(held->peer, std::move(held->message), std::move(held->attached));
    }
  };
}

}  // namespace

bool Mesh::Address::has_member(int peer) const {
  return std::binary_search(sorted_members.begin(), sorted_members.end(), peer);
}

Mesh::Mesh(meeting::Participant self, Roster roster)
    : self_(std::move(self)),
      keys_(roster.keys),
      registry_(roster),
      liveness_(self_.settings.host_timeout) {
  Contacts::Observer& observer = *this;
  loop_.run_and_wait([&] {
    contacts_.emplace(loop_, registry_, liveness_, self_.settings.encryption, observer);
    contacts_->accept_from(std::move(roster.listeners), registry_.entry(registry_.self()).key);
    status_desk_.emplace(
        loop_, registry_[registry_.self()],
        StatusDesk::Handlers{[this] { return introduce_job(); },
                             [this](auto caller) { report_status(std::move(caller)); }});
  });
}

Mesh::~Mesh() {
  const WaitBoard::Totals totals = waits_.totals();
  report({.kind = Report::Kind::totals,
          .waited_ns = totals.waited.count(),
          .lived_ns = totals.of.count()});
  flush();
  loop_.run_and_wait([this] {
    reception_.close();
    status_desk_.reset();
    contacts_.reset();
  });
}

void Mesh::start_listening(const std::function<Key(const Peer&)>& key_for) {
  loop_.run_and_wait([&] {
    Registry::Entry own = registry_.entry(registry_.self());
    if (own.peer.tcp_address.port() == 0) {
      Listeners listeners = self_.listen_as(own.peer, {});
      const Key key = key_for ? key_for(own.peer) : own.key;
      contacts_->accept_from(std::move(listeners), key);
      registry_.introduce(own.peer, key);
    }
  });
}

void Mesh::listen_also_at(const SocketAddress& address, const Key& key) {
  loop_.run_and_wait([&] {
    Registry::Entry own = registry_.entry(registry_.self());
    if (own.peer.tcp_address.to_string() != address.to_string()) {
      Listeners listeners;
      listeners.tcp.push_back(self_.listen({meeting::Ip::of(address)}, {address.port()}));
      contacts_->accept_from(std::move(listeners), key);
      own.peer.tcp_address = address;
      registry_.introduce(own.peer, own.key);
    }
  });
}

void Mesh::post(std::function<void(Contacts&)> task) {
  loop_.post([this, task = std::move(task)] { task(*contacts_); });
}

void Mesh::attach(Charter charter, Recipient& recipient) {
  std::vector<int> members = charter.processes;
  std::sort(members.begin(), members.end());
  post([this, charter = std::move(charter), members = std::move(members),
        &recipient](const Contacts& contacts) {
    const GroupId group = charter.id;
    Address& address = groups_[group];
    address.recipient = &recipient;
    address.charter = charter;
    address.sorted_members = members;
    for (EarlyMail::Item& item : early_mail_.take(group)) {
      recipient.leave(delivery_of(std::move(item)));
    }
    for (const int member : members) {
      if (const auto departure = contacts.departure_of(member)) {
        recipient.leave([=](Recipient& self) { self.on_departure(member, *departure); });
      } else if (contacts.is_silent(member)) {
        loop_.post_after(time_to_resume, [this, member, group] {
          if (contacts_ && contacts_->is_silent(member)) {
            deliver(member, group, [member](Recipient& self) { self.on_silence(member); });
          }
        });
      }
    }
    remind(group);
  });
}

void Mesh::note_left_out_of(GroupId group) {
  loop_.post([=, this] { groups_[group].is_left_out = true; });
}

void Mesh::detach(GroupId group) {
  loop_.run_and_wait([&] {
    groups_[group].recipient = nullptr;
    closed_groups_.push_back(group);
    if (closed_groups_.size() > closed_groups_remembered) {
      groups_.erase(closed_groups_.front());
      closed_groups_.pop_front();
    }
  });
}

void Mesh::deliver_after(Duration delay, GroupId group, const std::function<void()>& task) {
  loop_.post([=, this] {
    loop_.post_after(
        delay, [=, this] { deliver(registry_.self(), group, [task](Recipient&) { task(); }); });
  });
}

void Mesh::deliver_on_end_of(std::weak_ptr<const Descriptor> socket, GroupId group,
                             std::function<void()> task) {
  loop_.post([this, socket = std::move(socket), group, task = std::move(task)] {
    end_watch_.add(loop_, socket, [this, group, task] {
      deliver(registry_.self(), group, [task](Recipient&) { task(); });
    });
  });
}

void Mesh::connect(int peer) {
  post([peer](Contacts& contacts) { contacts.connect(peer); });
}

void Mesh::send(int peer, GroupId group, const Message& message,
                std::shared_ptr<const Descriptor> attached) {
  post([peer, frame = encode_letter(group, message), attached = std::move(attached)](
           Contacts& contacts) { contacts.send(peer, frame, attached); });
}

void Mesh::open_stream(int peer, GroupId group, Stream stream) {
  post([=](Contacts& contacts) { contacts.open_stream(peer, group, stream); });
}

void Mesh::leave_word(GroupId group, const Notes& notes, std::vector<int> neighbours) {
  post([this, group, frame = encode_letter(group, notes),
        neighbours = std::move(neighbours)](Contacts& contacts) {
    Address& address = groups_[group];
    address.last_word = frame;
    std::set<int> peers(neighbours.begin(), neighbours.end());
    for (const int peer : contacts.connected_peers()) {
      if (address.has_member(peer)) {
        peers.insert(peer);
      }
    }
    for (const int peer : peers) {
      contacts.send(peer, frame);
    }
  });
}

void Mesh::flush(Duration limit) {
  const TimePoint deadline = Clock::now() + limit;
  while (true) {
    bool has_unsent = false;
    loop_.run_and_wait([&] { has_unsent = contacts_->has_unsent(); });
    if (!has_unsent || Clock::now() > deadline) {
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Mesh::on_connected(int peer) {
  for (const auto& [group, address] : groups_) {
    if (!address.last_word.empty() && address.has_member(peer)) {
      contacts_->send(peer, address.last_word);
    }
  }
}

void Mesh::route(GroupId group, EarlyMail::Item item) {
  const int peer = item.peer;
  groups_.contains(group) ? deliver(peer, group, delivery_of(std::move(item)))
                          : early_mail_.add(group, std::move(item));
}

void Mesh::deliver(int peer, GroupId group, Recipient::Delivery delivery) {
  if (const auto found = groups_.find(group); found != groups_.end() &&
                                              found->second.recipient != nullptr &&
                                              found->second.has_member(peer)) {
    found->second.recipient->leave(std::move(delivery));
    remind(group);
  }
}

void Mesh::deliver_to_all(int peer, const Recipient::Delivery& delivery) {
  for (const auto& [group, address] : groups_) {
    if (address.recipient != nullptr) {
      deliver(peer, group, delivery);
    }
  }
}

void Mesh::foretell_failure(int peer) {
  for (const auto& [group, address] : groups_) {
    if (address.recipient != nullptr && address.has_member(peer)) {
      address.recipient->foresee_failure();
    }
  }
}

void Mesh::remind(GroupId group) {
  Address& address = groups_.at(group);
  if (address.recipient == nullptr || address.recipient->try_to_run_deliveries() ||
      std::exchange(address.is_being_reminded, true)) {
    return;
  }
  loop_.post_after(between_reminders, [this, group] {
    if (const auto found = groups_.find(group); found != groups_.end()) {
      found->second.is_being_reminded = false;
      remind(group);
    }
  });
}

void Mesh::on_letter(int peer, Letter letter, Descriptor attached) {
  if (auto* told = std::get_if<Waits>(&letter.message)) {
    if (told->is_question) {
      contacts_->send(peer, encode_letter(0, Waits{false, waits_.own()}));
    } else {
      waits_.hear(peer, std::move(told->waits));
    }
    return;
  }
  const auto found = groups_.find(letter.group);
  const auto* notes = std::get_if<Notes>(&letter.message);
  if (found == groups_.end() || found->second.recipient == nullptr) {
    if (notes != nullptr && notes->wants_reply) {
      contacts_->send(peer, found != groups_.end() ? found->second.last_word
                                                   : encode_letter(letter.group, Notes{}));
      return;
    }
    if (std::holds_alternative<Nudge>(letter.message)) {
      return;  // It is repeated for as long as it matters.
    }
  } else if (notes != nullptr && notes->cause) {
    found->second.recipient->foresee_failure();
  }
  route(letter.group, {peer, std::move(letter.message), std::move(attached)});
}

void Mesh::on_stream(int peer, GroupId group, Stream stream, Conduit conduit) {
  Liveness::let_fill_up(conduit.socket());
  route(group, {peer, Hello{.stream = stream}, {}, std::move(conduit)});
}

void Mesh::on_departure(int peer, Departure departure) {
  if (departure == Departure::died) {
    foretell_failure(peer);
  }
  early_mail_.on_departure(peer, departure == Departure::died);
  deliver_to_all(peer, [=](Recipient& recipient) { recipient.on_departure(peer, departure); });
}

void Mesh::on_setback(int peer, int error, std::optional<GroupId> group) {
  const auto delivery = [=](Recipient& recipient) { recipient.on_setback(peer, error); };
  if (!group) {
    deliver_to_all(peer, delivery);
  } else {
    deliver(peer, *group, delivery);
  }
}

void Mesh::on_silence(int peer) {
  foretell_failure(peer);
  deliver_to_all(peer, [=](Recipient& recipient) { recipient.on_silence(peer); });
}

}  // namespace hocket::detail
