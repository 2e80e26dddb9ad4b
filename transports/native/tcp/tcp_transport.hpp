#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/futex_event.hpp"
#include "mesh/members.hpp"
#include "native/tcp/tcp_link.hpp"
#include "native/transport.hpp"

namespace hocket::detail {

/// A group's TCP links: a connection per peer and kind of traffic, opened on first use by the lower
/// rank of the pair. Clouds cap each connection, so a link that gains from it gets more.
class TcpTransport final : public Transport {
 public:
  TcpTransport(const Members& members, FutexEvent& wakeup, Observer& observer,
               Crew& crew = Crew::none())
      : members_(members), wakeup_(wakeup), observer_(observer), crew_(crew) {}

  [[nodiscard]] std::string_view name() const override { return "tcp"; }
  [[nodiscard]] bool can_reach(int /*peer*/) const override { return true; }
  [[nodiscard]] std::size_t piece_for(std::size_t bytes) const override;
  void connect(int peer, Traffic traffic) override;
  void on_message(int peer, const Message& message, const Descriptor& attached) override;
  /// `on_end` gets the reason if that connection ends, whether or not a call is using it.
  void on_stream(int peer, Stream stream, Conduit conduit,
                 std::function<void(const std::string&)> on_end);
  [[nodiscard]] bool needs_several_flows() const { return trial_of_streams_.proven() > 1; }

  /// Sockets are watched only for as long as a sleep, because a watched socket wakes the network
  /// thread with every packet.
  void prepare_to_sleep() override;
  [[nodiscard]] std::map<int, std::string> broken_links() const override;
  [[nodiscard]] std::vector<int> undelivered() const override;
  /// The sockets close as soon as the network thread has let go of them.
  void close() override;

 private:
  struct Watched {
    Watched(EventLoop& loop, std::shared_ptr<const Descriptor> watched)
        : socket(std::move(watched)), watch(loop, socket->get()) {}

    std::shared_ptr<const Descriptor> socket;
    EventLoop::Watch watch;
  };

  /// Counts of a link's flows. The lower rank dials those that both ends have offered.
  struct Stripes {
    std::uint8_t offered = 1;
    std::uint8_t dialled = 1;
  };

  using LinkId = std::pair<int, Traffic>;

  /// Says whether it is new.
  bool add_link(int peer, Traffic traffic);
  /// Tells the peer, if it is news, that this end would have so many flows. Null if it would have
  /// only one.
  Stripes* offer_stripes(int peer, Traffic traffic, TcpLink::Wish wish);
  [[nodiscard]] TcpLink::Striping striping_to(int peer);

  const Members& members_;
  FutexEvent& wakeup_;
  Observer& observer_;
  Crew& crew_;
  FlowTrial trial_of_turns_;
  FlowTrial trial_of_streams_;
  std::map<LinkId, TcpLink> links_;
  std::map<LinkId, Stripes> stripes_;
  std::list<Watched> watched_;  ///< The network thread's.
};

}  // namespace hocket::detail
