#include "native/tcp/tcp_transport.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "algorithms/cutting.hpp"

namespace hocket::detail {

namespace {

/// A rank that sends much to more peers than this has flows enough.
constexpr std::size_t most_striped_links = 8;
/// Over all groups, so that stripes do not take hundreds more descriptors than a job needs.
constexpr std::size_t most_striped_links_in_process = 32;
std::atomic<std::size_t> striped_links_in_process;

/// The number that a new descriptor would get, which is the lowest free one.
std::optional<int> next_descriptor() {
  const Descriptor next = Descriptor::open([] { return eventfd(0, EFD_CLOEXEC); });
  return next ? std::optional(next.get()) : std::nullopt;
}

bool has_descriptors_to_spare() {
  const std::optional<int> next = next_descriptor();
  return striped_links_in_process < most_striped_links_in_process && next &&
         std::cmp_less(*next, most_descriptors() / 2);
}

}  // namespace

std::size_t TcpTransport::piece_for(std::size_t /*bytes*/) const { return max_message_bytes; }

bool TcpTransport::add_link(int peer, Traffic traffic) {
  return links_
      .try_emplace({peer, traffic}, striping_to(peer),
                   [=, this](TcpLink::Wish wish) { offer_stripes(peer, traffic, wish); })
      .second;
}

void TcpTransport::connect(int peer, Traffic traffic) {
  if (!add_link(peer, traffic)) {
    return;
  }
  if (members_.rank() < peer) {
    members_.open_stream(peer, {traffic});
  } else {
    members_.send(peer, StreamWanted{traffic});
  }
}

TcpLink::Striping TcpTransport::striping_to(int peer) {
  const Peer& self = members_.peer(members_.rank());
  const bool is_encrypted = encrypts_between(self, members_.peer(peer),
                                             members_.mesh()->participant().settings.encryption);
  TcpLink::Striping striping{.crew = is_encrypted && crew_.threads() > 1 ? &crew_ : nullptr};
  if (!self.more_tcp_addresses.empty()) {  // The user has asked for several interfaces.
    striping.is_forced = true;
  } else if (members_.peer(peer).host != self.host) {
    striping.of_turns = &trial_of_turns_;
    striping.of_streams = &trial_of_streams_;
  }
  return striping;
}

TcpTransport::Stripes* TcpTransport::offer_stripes(int peer, Traffic traffic, TcpLink::Wish wish) {
  if (!stripes_.contains({peer, traffic})) {
    const TcpLink::Striping striping = striping_to(peer);
    if (stripes_.size() == most_striped_links ||
        (!striping.is_forced && striping.of_turns == nullptr && striping.crew == nullptr) ||
        !has_descriptors_to_spare()) {
      return nullptr;
    }
    ++striped_links_in_process;
  }
  Stripes& stripes = stripes_[{peer, traffic}];
  if (stripes.offered < wish.flows || wish.proven > 1) {
    stripes.offered = std::max(stripes.offered, wish.flows);
    members_.send(peer, StripesWanted{traffic, stripes.offered, wish.proven, wish.takes_turns});
  }
  return &stripes;
}

void TcpTransport::on_message(int peer, const Message& message, const Descriptor& /*attached*/) {
  if (const auto* wanted = std::get_if<StreamWanted>(&message)) {
    connect(peer, wanted->traffic);
  }
  if (const auto* wanted = std::get_if<StripesWanted>(&message)) {
    // A rank that waits for others' capped links could not find that out for itself.
    trial_of_streams_.adopt(wanted->proven);
    trial_of_turns_.adopt(wanted->takes_turns ? wanted->proven : 1);
    Stripes* stripes = offer_stripes(peer, wanted->traffic, {wanted->flows});
    while (stripes != nullptr && members_.rank() < peer && stripes->dialled < wanted->flows) {
      members_.open_stream(peer, {wanted->traffic, stripes->dialled++});
    }
  }
}

void TcpTransport::on_stream(int peer, Stream stream, Conduit conduit,
                             std::function<void(const std::string&)> on_end) {
  add_link(peer, stream.traffic);
  TcpLink& link = links_.at({peer, stream.traffic});
  link.add_flow(stream.flow, std::move(conduit));
  members_.mesh()->deliver_on_end_of(link.socket_of(stream.flow), members_.id(),
                                     [&link, stream, on_end = std::move(on_end)] {
                                       on_end(explain_ending(link.note_end_of(stream.flow)));
                                     });
  if (stream.flow == 0) {
    observer_.on_linked(peer, stream.traffic, link);
  }
}

void TcpTransport::prepare_to_sleep() {
  std::vector<TcpLink::Stall> stalled;
  for (auto& [key, link] : links_) {
    link.take_stalls(stalled);
  }
  if (stalled.empty()) {
    return;
  }
  EventLoop& loop = members_.mesh()->loop();
  loop.post([this, &loop, stalled = std::move(stalled)] {
    watched_.clear();
    const auto wake = [this] {
      watched_.clear();
      wakeup_.notify();
    };
    for (const auto& [socket, wants_data, wants_room] : stalled) {
      EventLoop::Watch& watch = watched_.emplace_back(loop, socket).watch;
      if (wants_data) {
        watch.when_readable(wake);
      }
      if (wants_room) {
        watch.when_writable(wake);
      }
    }
  });
}

std::vector<int> TcpTransport::undelivered() const {
  std::vector<int> peers;
  for (const auto& [key, link] : links_) {
    if (link.has_unacknowledged()) {
      peers.push_back(key.first);
    }
  }
  return peers;
}

std::map<int, std::string> TcpTransport::broken_links() const {
  std::map<int, std::string> broken;
  for (const auto& [key, link] : links_) {
    if (const std::optional<int> error = link.breakage()) {
      broken[key.first] = explain_ending(*error);
    } else if (!link.is_open() && !next_descriptor()) {
      broken[key.first] = explain_ending(EMFILE);  // So it cannot be accepted.
    }
  }
  return broken;
}

void TcpTransport::close() {
  striped_links_in_process -= std::exchange(stripes_, {}).size();
  for (auto& [key, link] : links_) {
    link.close();
  }
  members_.mesh()->loop().post([this] { watched_.clear(); });
}

}  // namespace hocket::detail
