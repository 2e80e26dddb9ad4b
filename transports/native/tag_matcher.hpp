#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/data_channel.hpp"
#include "failure/monitor.hpp"
#include "native/link_table.hpp"
#include "native/match_queues.hpp"
#include "native/outbox.hpp"

namespace hocket::detail {

/// Sends and receives with tags.
///
/// A small message goes at once, as long as the receiver holds less than a fixed amount of this
/// sender's. Any other is announced, and follows when its receive has been posted. So a receiver
/// can always empty its links into bounded memory, and no message can block another.
class TagMatcher {
 public:
  TagMatcher(const Members& members, LinkTable& links, Monitor& monitor);

  void post(Transfer& transfer);
  bool advance(std::vector<Transfer*>& finished);
  bool withdraw(Transfer& receive);
  /// Reads what has come, and finishes the probe if its message is there.
  bool peek(Transfer& probe);
  /// Takes a copy of a message as if `send.peer` had sent it. `waiting` finishes with its receive.
  void deliver_locally(const Transfer& send, Age age, Transfer* waiting = nullptr);
  Attempt attempt(Transfer& transfer);

  [[nodiscard]] bool has_backlog() const { return has_backlog_; }
  [[nodiscard]] std::vector<int> peers_owed_data() const;
  /// Empties the links, and returns what no receive has taken.
  std::vector<Transfer> unreceived();
  /// By rank: how many messages have gone there without waiting for their receives.
  [[nodiscard]] std::vector<std::int64_t> count_sent_at_once() const;
  /// Empties the links, and returns how many such messages have come in all.
  std::int64_t count_come_at_once();
  [[nodiscard]] const UnexpectedMessages& arrivals() const { return arrivals_; }
  /// Asks peers to empty their links, if what they have left there is in our way.
  void nudge_peers();
  void on_nudge(int peer);

 private:
  /// Where the pieces of an incoming message go.
  struct Landing {
    std::byte* next = nullptr;
    std::size_t left = 0;
    Transfer* receive = nullptr;
    std::shared_ptr<Arrival> arrival;  ///< With a receive too if that was posted midway.
  };
  struct Route {
    Outbox outbox;
    std::deque<Transfer*> held;  ///< Sends that wait to be dispatched, in order.
    std::uint32_t last_id = 0;
    std::unordered_map<std::uint32_t, Transfer*> announced;
    std::unordered_map<std::uint32_t, Landing> granted;
    std::optional<Landing> eager;
    std::int64_t sent_at_once = 0;
    std::size_t credit_spent = 0;
    std::size_t credit_to_return = 0;
    std::size_t receives_posted = 0;
    bool nudged = false;
    bool sent_since_nudging = false;
  };

  // What a small message does not need is kept out of line, and the rest is flattened.
  Route& route_to(int peer);
  void open_route(int peer);
  [[nodiscard]] std::size_t piece_size(int peer, std::size_t bytes) const;
  void post_send(Transfer& send);
  /// Sends it at once or announces it, unless it is too early to tell which.
  bool dispatch(Route& route, Transfer& send);
  bool dispatch_held(Route& route);
  void post_receive(Transfer& receive);
  bool answer(Transfer& probe);
  void answer_probes();
  std::size_t& count_posted_like(const Transfer& receive);
  Transfer* take_posted(int source, int tag);
  /// Binds a receive to a message. If the two differ the group fails, and the receive stays open.
  bool match(Transfer& receive, int source, const Signature& sent);
  void report_misfit(const Transfer& receive, const Signature& sent);
  void grant(Transfer& receive, std::uint32_t id);
  void hand_over(const Arrival& arrival, Transfer& receive);
  void finish_eager(Transfer& receive);

  [[nodiscard]] bool expects_mail(const Route& route) const;
  void empty_links();
  bool read_one(int peer, Route& route);
  bool read(int peer, Route& route, Link& link, Envelope envelope);
  bool read_other(int peer, Route& route, Link& link, const Envelope& envelope);
  Landing make_room(int peer, const Signature& sent);
  bool read_eager(int peer, Route& route, Link& link, const Envelope& envelope);
  static bool land(int peer, Link& link, const Envelope& envelope, Landing& landing);

  const Members& members_;
  LinkTable& links_;
  Monitor& monitor_;
  std::vector<std::unique_ptr<Route>> routes_;  ///< By rank, made on first use.
  std::vector<int> peers_with_routes_;
  std::size_t linked_peers_seen_ = 0;
  std::size_t first_to_read_ = 0;
  PostedReceives posted_;
  std::vector<Transfer*> probes_;
  std::size_t posted_for_any_ = 0;
  UnexpectedMessages arrivals_;
  std::vector<Transfer*> finished_;
  std::int64_t come_at_once_ = 0;
  bool has_backlog_ = false;
};

}  // namespace hocket::detail
