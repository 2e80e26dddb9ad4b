#include <algorithm>
#include <array>
#include <map>

#include "base/errors.hpp"
#include "native/rdma/rdma.hpp"
#include "native/rdma/rdma_link.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::detail {

namespace {

/// A device that is there need not be cabled or routed, so a new pair is given only so long.
constexpr Duration longest_trial = std::chrono::seconds(10);

std::shared_ptr<Fabric> open_fabric(const Members& members) {
  Peer self = members.peer(members.rank());
  if (meeting::Ip::of(self.tcp_address).is_loopback() && std::ranges::max(members.hosts()) > 0) {
    self.tcp_address = {};  // It began alone, and the others know it by another address.
  }
  const Adapter adapter = choose_adapter(usable_adapters(), self).adapter;
  if (adapter.is_emulated() && members.charter().channel != ChannelKind::rdma) {
    fail(ErrorCode::unsupported, "FI_PROVIDER picks {}, which is no RDMA", adapter.provider);
  }
  return Fabric::on(adapter);
}

/// A group's links over the fabric. A pair of ranks opens both at once. The lower rank accepts them
/// when the fabric has carried something each way, or else declines, so that both fall back alike.
class RdmaTransport final : public Transport {
 public:
  RdmaTransport(const Members& members, FutexEvent& wakeup, Observer& observer,
                const PartFinder& part_around)
      : members_(members), wakeup_(wakeup), observer_(observer), pins_(part_around) {
    try {
      libfabric();  // Here, and not later on the network thread: it changes the environment.
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first link will tell of it.
    }
  }
  RdmaTransport(const RdmaTransport&) = delete;
  ~RdmaTransport() override { close(); }

  [[nodiscard]] std::string_view name() const override { return "rdma"; }
  [[nodiscard]] bool can_reach(int peer) const override {
    const Peer& self = members_.peer(members_.rank());
    return members_.charter().channel == ChannelKind::rdma ||
           could_use_rdma_between(self, members_.peer(peer));
  }
  [[nodiscard]] std::size_t piece_for(std::size_t /*bytes*/) const override {
    return Endpoint::longest_read;
  }
  void connect(int peer, Traffic traffic) override;
  void on_message(int peer, const Message& message, const Descriptor& attached) override;

  void end_collective() override;
  void prepare_to_sleep() override;
  [[nodiscard]] std::map<int, std::string> broken_links() const override { return broken_; }
  [[nodiscard]] std::vector<int> undelivered() const override;
  void cancel() override;
  void close() override;

 private:
  struct Pair {
    std::array<std::optional<RdmaLink>, 2> links;  ///< By kind of traffic.
    bool is_accepted = false;
  };

  void hear(int peer, Pair& pair, const FabricNote& note);
  void accept(int peer, Pair& pair);
  void decline(int peer, const std::string& reason);
  void give_up_on(int peer, const std::string& reason);
  void close_links_if(const auto& should_close);

  const Members& members_;
  FutexEvent& wakeup_;
  Observer& observer_;
  std::shared_ptr<Fabric> fabric_;
  Pins pins_;
  std::map<int, Pair> pairs_;  ///< Those that were declined have no links.
  std::map<int, std::string> broken_;
};

void RdmaTransport::connect(int peer, Traffic /*traffic*/) {
  const auto [entry, is_new] = pairs_.try_emplace(peer);
  if (!is_new) {
    return;
  }
  try {
    fabric_ = fabric_ ? fabric_ : open_fabric(members_);
    for (const Traffic traffic : {Traffic::collective, Traffic::tagged}) {
      entry->second.links[static_cast<std::size_t>(traffic)].emplace(
          *fabric_, traffic == Traffic::collective ? &pins_ : nullptr, wakeup_,
          [this, peer, traffic](FabricNote note) {
            note.traffic = traffic;
            members_.send(peer, note);
          });
    }
  } catch (const Error& error) {
    decline(peer, fmt::format("on rank {} {}", members_.rank(), meeting::reason_in(error)));
  }
}

void RdmaTransport::on_message(int peer, const Message& message, const Descriptor& /*attached*/) {
  const auto* note = std::get_if<FabricNote>(&message);
  if (note == nullptr) {
    return;
  }
  if (note->act == FabricNote::Act::decline) {
    give_up_on(peer, note->text);
    return;
  }
  connect(peer, note->traffic);
  if (Pair& pair = pairs_.at(peer); pair.links.back()) {
    note->act == FabricNote::Act::accept ? accept(peer, pair) : hear(peer, pair, *note);
  }
}

void RdmaTransport::hear(int peer, Pair& pair, const FabricNote& note) {
  if (const std::string& own = fabric_->adapter().provider; note.text != own) {
    decline(peer, fmt::format("libfabric's provider is {} on rank {} and {} on rank {}; give them "
                              "one FI_PROVIDER and one release of libfabric",
                              own, members_.rank(), note.text, peer));
    return;
  }
  RdmaLink& link = *pair.links[static_cast<std::size_t>(note.traffic)];
  if (!link.is_open()) {
    return;
  }
  link.hear(note);
  const Duration limit = members_.mesh()->host_timeout();
  if (pair.is_accepted) {
    if (const std::optional<std::string> reason = link.breakage(limit)) {
      broken_[peer] = *reason;
    }
  } else if (members_.rank() < peer) {
    if (link.is_proven()) {
      members_.send(peer, FabricNote{.act = FabricNote::Act::accept});
      accept(peer, pair);
    } else if (const auto reason = link.breakage(std::min(limit, longest_trial))) {
      decline(peer, *reason);
    }
  }
}

void RdmaTransport::accept(int peer, Pair& pair) {
  pair.is_accepted = true;
  observer_.on_linked(peer, Traffic::collective, *pair.links.front());
  observer_.on_linked(peer, Traffic::tagged, *pair.links.back());
}

void RdmaTransport::decline(int peer, const std::string& reason) {
  members_.send(peer, FabricNote{.act = FabricNote::Act::decline, .text = reason});
  give_up_on(peer, reason);
}

void RdmaTransport::give_up_on(int peer, const std::string& reason) {
  for (std::optional<RdmaLink>& link : pairs_[peer].links) {
    if (link) {
      const auto lock = fabric_->lock();
      link->close();
      link.reset();
    }
  }
  observer_.on_unreachable(*this, peer, reason);
}

void RdmaTransport::end_collective() {
  if (fabric_) {
    const auto lock = fabric_->lock();
    pins_.clear();
  }
}

void RdmaTransport::prepare_to_sleep() {
  if (fabric_) {
    fabric_->hand_over();
  }
}

std::vector<int> RdmaTransport::undelivered() const {
  std::vector<int> peers;
  for (const auto& [peer, pair] : pairs_) {
    if (pair.is_accepted && std::ranges::any_of(pair.links, [](const auto& link) {
          return link->is_open() && link->has_undelivered();
        })) {
      peers.push_back(peer);
    }
  }
  return peers;
}

void RdmaTransport::close_links_if(const auto& should_close) {
  if (!fabric_) {
    return;
  }
  const auto lock = fabric_->lock();
  std::vector<RdmaLink*> closing;
  for (auto& [peer, pair] : pairs_) {
    for (std::optional<RdmaLink>& link : pair.links) {
      if (link && should_close(*link)) {
        closing.push_back(&*link);
      }
    }
  }
  if (std::ranges::any_of(closing, &RdmaLink::uses_callers_memory)) {
    fabric_->replace_endpoint();
  }
  for (RdmaLink* link : closing) {
    link->close();
  }
  pins_.clear();
}

// The other links may still hold what a peer needs for an earlier call.
void RdmaTransport::cancel() {
  close_links_if([](const RdmaLink& link) { return link.uses_callers_memory(); });
}

void RdmaTransport::close() {
  close_links_if([](const RdmaLink& /*link*/) { return true; });
  fabric_.reset();
}

}  // namespace

std::unique_ptr<Transport> make_rdma_transport(const Members& members, FutexEvent& wakeup,
                                               Transport::Observer& observer,
                                               const PartFinder& part_around) {
  return std::make_unique<RdmaTransport>(members, wakeup, observer, part_around);
}

}  // namespace hocket::detail
