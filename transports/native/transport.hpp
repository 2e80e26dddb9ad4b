#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "mesh/messages.hpp"
#include "native/link.hpp"

namespace hocket::detail {

/// One way to link the ranks of a group. It owns its links, which last as long as it does. Nothing
/// blocks, and one thread at a time may use it.
class Transport {
 public:
  /// Hears how `connect` has turned out, at once or later. Also of links that a peer opened.
  class Observer {
   public:
    virtual ~Observer() = default;
    /// May be repeated.
    virtual void on_linked(int peer, Traffic traffic, Link& link) = 0;
    virtual void on_unreachable(Transport& transport, int peer, const std::string& reason) = 0;
  };

  virtual ~Transport() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  /// Whether it is worth trying. The same at both ends.
  [[nodiscard]] virtual bool can_reach(int peer) const = 0;
  /// The best length for the pieces of a tagged message of `bytes`.
  [[nodiscard]] virtual std::size_t piece_for(std::size_t bytes) const = 0;
  /// Starts to link with `peer`, unless that has begun.
  virtual void connect(int peer, Traffic traffic) = 0;

  // From the control plane. Each transport sees all, and takes what is its own.
  virtual void on_message(int peer, const Message& message, const Descriptor& attached) = 0;
  /// `peer` will read nothing more. May be repeated.
  virtual void on_departure(int /*peer*/) {}

  /// The buffers of a collective are about to go back to the caller.
  virtual void end_collective() {}
  /// See to it that the group's wakeup is notified when a link that has stalled can move.
  virtual void prepare_to_sleep() {}
  /// By peer, with the reason. A peer that has ended breaks its links too.
  [[nodiscard]] virtual std::map<int, std::string> broken_links() const { return {}; }
  /// The peers that would lose what was sent to them if this process ended now.
  [[nodiscard]] virtual std::vector<int> undelivered() const { return {}; }

  /// The group has failed or closed, so payloads that were lent may change.
  virtual void cancel() {}
  /// Lets go of the network. Only `Link::has_whole_message` and `may_share_core` work afterwards.
  virtual void close() {}
};

}  // namespace hocket::detail
