#include "native/tcp/tcp_transport.hpp"

#include "algorithms/cutting.hpp"
#include "base/errors.hpp"

namespace hocket::detail {

std::size_t TcpTransport::piece_for(std::size_t /*bytes*/) const { return max_message_bytes; }

void TcpTransport::connect(int peer, Traffic traffic) {
  if (!links_.try_emplace({peer, traffic}).second) {
    return;
  }
  if (members_.rank() < peer) {
    members_.open_stream(peer, traffic);
  } else {
    members_.send(peer, StreamWanted{traffic});
  }
}

void TcpTransport::on_message(int peer, const Message& message, const Descriptor& /*attached*/) {
  if (const auto* wanted = std::get_if<StreamWanted>(&message)) {
    connect(peer, wanted->traffic);
  }
}

void TcpTransport::on_stream(int peer, Traffic traffic, Descriptor& socket) {
  std::optional<TcpLink>& link = links_[{peer, traffic}];
  observer_.on_linked(peer, traffic, link ? *link : link.emplace(std::move(socket)));
}

void TcpTransport::prepare_to_sleep() {
  std::vector<std::pair<std::shared_ptr<const Descriptor>, TcpLink::Wants>> stalled;
  for (auto& [key, link] : links_) {
    if (const TcpLink::Wants wants = link ? link->take_wants() : TcpLink::Wants{};
        wants.data || wants.room) {
      stalled.emplace_back(link->socket(), wants);
    }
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
    for (const auto& [socket, wants] : stalled) {
      EventLoop::Watch& watch = watched_.emplace_back(loop, socket).watch;
      if (wants.data) {
        watch.when_readable(wake);
      }
      if (wants.room) {
        watch.when_writable(wake);
      }
    }
  });
}

std::vector<int> TcpTransport::undelivered() const {
  std::vector<int> peers;
  for (const auto& [key, link] : links_) {
    if (link && link->has_unacknowledged()) {
      peers.push_back(key.first);
    }
  }
  return peers;
}

std::map<int, std::string> TcpTransport::broken_links() const {
  std::map<int, std::string> broken;
  for (const auto& [key, link] : links_) {
    if (const std::optional<int> error = link ? link->breakage() : std::nullopt) {
      broken[key.first] = *error == 0 ? "it was closed" : errno_text(*error);
    }
  }
  return broken;
}

void TcpTransport::close() {
  for (auto& [key, link] : links_) {
    if (link) {
      link->close();
    }
  }
  members_.mesh()->loop().post([this] { watched_.clear(); });
}

}  // namespace hocket::detail
