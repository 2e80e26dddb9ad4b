#include "native/tag_matcher.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t largest_eager_bytes = std::size_t{64} << 10U;
constexpr std::size_t credit_returned_at_once = std::size_t{256} << 10U;
/// So that 1 MiB can always lie unread, with its headers, however much credit is yet to come back.
constexpr std::size_t credit_per_peer =
    (std::size_t{1} << 20U) + largest_eager_bytes + credit_returned_at_once;
constexpr int reads_per_burst = 8;

std::size_t bytes_of(const Signature& signature) {
  return signature.count * element_size(signature.dtype);
}

/// What a message takes up at its receiver, so that empty ones are bounded too.
std::size_t credit_for(std::size_t bytes) { return bytes + 128; }

void fill(const Transfer& receive, const std::byte* payload) {
  if (receive.resizer != nullptr) {
    receive.resizer->extend(receive.data + receive.bytes());
  }
  std::copy_n(payload, receive.bytes(), receive.data);
}

[[noreturn]] void fail_on_malformed(int peer) {
  fail(ErrorCode::system, "rank {} sent a malformed message", peer);
}

}  // namespace

TagMatcher::TagMatcher(const Members& members, LinkTable& links, Monitor& monitor)
    : members_(members), links_(links), monitor_(monitor), routes_(members.size()) {}

TagMatcher::Route& TagMatcher::route_to(int peer) {
  if (!routes_[peer]) [[unlikely]] {
    open_route(peer);
  }
  return *routes_[peer];
}

[[gnu::noinline]] void TagMatcher::open_route(int peer) {
  routes_[peer] = std::make_unique<Route>();
  if (peer != members_.rank()) {
    peers_with_routes_.push_back(peer);
    links_.connect(peer, Traffic::tagged);
  }
}

std::size_t TagMatcher::piece_size(int peer, std::size_t bytes) const {
  return links_.transport_to(peer).piece_for(bytes);
}

[[gnu::flatten]] void TagMatcher::post(Transfer& transfer) {
  if (transfer.signature.verb == Verb::recv) {
    post_receive(transfer);
  } else if (transfer.signature.verb == Verb::probe) [[unlikely]] {
    ++count_posted_like(transfer);
    probes_.push_back(&transfer);
  } else if (transfer.peer == members_.rank() && transfer.way == Way::delivering) [[unlikely]] {
    deliver_locally(transfer, Age::newest, &transfer);
  } else if (transfer.peer == members_.rank()) {
    deliver_locally(transfer, Age::newest);
    finished_.push_back(&transfer);
  } else {
    post_send(transfer);
  }
}

void TagMatcher::post_send(Transfer& send) {
  Route& route = route_to(send.peer);
  if (!route.held.empty() || !dispatch(route, send)) [[unlikely]] {
    route.held.push_back(&send);
  }
}

bool TagMatcher::dispatch(Route& route, Transfer& send) {
  const std::size_t bytes = send.bytes();
  const bool may_go_at_once = bytes <= largest_eager_bytes && send.way == Way::usual;
  const auto has_credit = [&] { return route.credit_spent + credit_for(bytes) <= credit_per_peer; };
  while (may_go_at_once && !has_credit() && read_one(send.peer, route)) {
  }
  if (may_go_at_once && has_credit()) {
    route.credit_spent += credit_for(bytes);
    ++route.sent_at_once;
    route.outbox.add_eager(links_.links(Traffic::tagged)[send.peer], send,
                           piece_size(send.peer, bytes));
    finished_.push_back(&send);
  } else if (may_go_at_once && route.outbox.holds_eager()) {
    return false;  // An announcement would wait behind those, and by then credit may be back.
  } else {
    // Ids wrap, and an old send may still be waiting for its receive.
    while (!route.announced.try_emplace(++route.last_id, &send).second) {
    }
    route.outbox.add_signal(Purpose::announce, send.signature, route.last_id);
  }
  route.sent_since_nudging = true;
  return true;
}

[[gnu::noinline]] bool TagMatcher::dispatch_held(Route& route) {
  int dispatched = 0;
  for (; dispatched < reads_per_burst && !route.held.empty() && !route.outbox.holds_eager() &&
         dispatch(route, *route.held.front());
       ++dispatched) {
    route.held.pop_front();
  }
  return dispatched > 0;
}

[[gnu::noinline]] void TagMatcher::deliver_locally(const Transfer& send, Age age,
                                                   Transfer* waiting) {
  Transfer* receive = take_posted(send.peer, send.tag());
  if (receive == nullptr) {
    // Of any size: the thread that would receive it may be this one.
    Arrival copy{send.peer, send.signature, {}, {send.data, send.data + send.bytes()}};
    copy.has_spent_credit = false;
    copy.delivery = waiting;
    arrivals_.add(std::make_shared<Arrival>(std::move(copy)), age);
  } else if (match(*receive, send.peer, send.signature)) {
    fill(*receive, send.data);
    finished_.push_back(receive);
    if (waiting != nullptr) {
      finished_.push_back(waiting);
    }
  }
}

void TagMatcher::post_receive(Transfer& receive) {
  const std::shared_ptr<Arrival> arrival = receive.ticket == 0
                                               ? arrivals_.take(receive.peer, receive.tag())
                                               : arrivals_.take_claimed(receive.ticket);
  if (!arrival) {
    ++count_posted_like(receive);
    posted_.add(receive);
  } else if (match(receive, arrival->source, arrival->signature)) {
    if (arrival->is_whole) {
      hand_over(*arrival, receive);
    } else {
      routes_[arrival->source]->eager->receive = &receive;
    }
  }
}

bool TagMatcher::answer(Transfer& probe) {
  const Arrival* arrival = arrivals_.find(probe.peer, probe.tag());
  if (arrival == nullptr) {
    return false;
  }
  probe.adopt(arrival->source, arrival->signature);
  if (probe.way == Way::claiming && (probe.signature.traits & trait::on_gpu) == 0) {
    probe.ticket = arrivals_.claim(probe.peer, probe.tag());
  }
  return true;
}

[[gnu::noinline]] void TagMatcher::answer_probes() {
  std::erase_if(probes_, [&](Transfer* probe) {
    std::size_t& posted = count_posted_like(*probe);
    const bool is_answered = answer(*probe);
    if (is_answered) {
      --posted;
      finished_.push_back(probe);
    }
    return is_answered;
  });
}

bool TagMatcher::peek(Transfer& probe) {
  constexpr int most_reads = 10'000;  // A peer may still be sending.
  if (answer(probe)) {
    return true;
  }
  // Every link is read before any is answered, so that one busy sender starves no other.
  for (const int peer :
       probe.peer == any_source ? links_.tagged_peers() : std::vector{probe.peer}) {
    for (int reads = 0; reads < most_reads && arrivals_.find(peer, probe.tag()) == nullptr &&
                        read_one(peer, route_to(peer));
         ++reads) {
    }
  }
  return answer(probe);
}

std::size_t& TagMatcher::count_posted_like(const Transfer& receive) {
  return receive.peer == any_source ? posted_for_any_ : route_to(receive.peer).receives_posted;
}

Transfer* TagMatcher::take_posted(int source, int tag) {
  Transfer* receive = posted_.take(source, tag);
  if (receive != nullptr) {
    --count_posted_like(*receive);
  }
  return receive;
}

bool TagMatcher::withdraw(Transfer& receive) {
  const bool was_posted = std::erase(probes_, &receive) > 0 || posted_.remove(receive);
  if (was_posted) {
    --count_posted_like(receive);
  }
  return was_posted;
}

[[gnu::flatten]] Attempt TagMatcher::attempt(Transfer& transfer) {
  Route* route = routes_[transfer.peer].get();
  Link* link = links_.links(Traffic::tagged)[transfer.peer];
  if (route == nullptr || link == nullptr || !route->outbox.empty()) {
    return Attempt::unsuitable;
  }
  const std::size_t bytes = transfer.bytes();
  const auto whole = [](const Signature& sent) {
    return Envelope{.signature = sent,
                    .length = static_cast<std::uint32_t>(bytes_of(sent)),
                    .purpose = Purpose::eager};
  };
  if (transfer.signature.verb == Verb::send) {
    if (route->credit_spent + credit_for(bytes) > credit_per_peer ||
        !link->send({whole(transfer.signature), transfer.data})) {
      return Attempt::unsuitable;
    }
    route->credit_spent += credit_for(bytes);
    ++route->sent_at_once;
    route->sent_since_nudging = true;
    return Attempt::done;
  }
  if (!arrivals_.empty() || route->eager ||
      route->credit_to_return + credit_for(bytes) >= credit_returned_at_once) {
    return Attempt::unsuitable;
  }
  const Envelope* next = link->peek();
  if (next == nullptr) {
    return Attempt::too_early;
  }
  const Signature sent = next->signature;
  if (sent.root != transfer.tag() || sent.verb != Verb::send ||
      static_cast<std::size_t>(sent.dtype) >= dtype_table.size() || !transfer.suits(sent) ||
      *next != whole(sent) || !link->take(transfer.data, Stores::cached)) {
    return Attempt::unsuitable;
  }
  transfer.adopt(transfer.peer, sent);
  route->credit_to_return += credit_for(transfer.bytes());
  ++come_at_once_;
  return Attempt::done;
}

bool TagMatcher::match(Transfer& receive, int source, const Signature& sent) {
  receive.moved = true;
  if (receive.accept(source, sent)) {
    return true;
  }
  report_misfit(receive, sent);
  return false;
}

[[gnu::noinline]] void TagMatcher::report_misfit(const Transfer& receive, const Signature& sent) {
  const int source = receive.peer;
  const auto with_size = [](const Signature& signature, int peer) {
    return (signature.traits & (trait::on_gpu | trait::resized)) != 0
               ? describe(signature, peer)
               : fmt::format("{}, {} bytes", describe(signature, peer), bytes_of(signature));
  };
  const std::string own = receive.fit == Argument::Fit::exact
                              ? with_size(receive.signature, source)
                              : fmt::format("{}, at most {} bytes",
                                            describe(receive.signature, source), receive.bytes());
  monitor_.suspect({source, "a message", own, with_size(sent, members_.rank())});
}

void TagMatcher::grant(Transfer& receive, std::uint32_t id) {
  Route& route = route_to(receive.peer);
  route.granted[id] = {receive.data, receive.bytes(), &receive};
  route.outbox.add_signal(Purpose::grant, {}, id);
}

[[gnu::noinline]] void TagMatcher::hand_over(const Arrival& arrival, Transfer& receive) {
  if (arrival.announced_as) {
    grant(receive, *arrival.announced_as);
  } else {
    fill(receive, arrival.payload.data());
    arrival.has_spent_credit ? finish_eager(receive) : finished_.push_back(&receive);
  }
  if (arrival.delivery != nullptr) {
    finished_.push_back(arrival.delivery);
  }
}

void TagMatcher::finish_eager(Transfer& receive) {
  finished_.push_back(&receive);
  Route& route = *routes_[receive.peer];
  route.credit_to_return += credit_for(receive.bytes());
  if (route.credit_to_return >= credit_returned_at_once) {
    route.outbox.add_signal(Purpose::credit, {.count = std::exchange(route.credit_to_return, 0)},
                            0);
  }
}

[[gnu::noinline]] TagMatcher::Landing TagMatcher::make_room(int peer, const Signature& sent) {
  const auto arrival = std::make_shared<Arrival>(
      Arrival{peer, sent, {}, std::vector<std::byte>(bytes_of(sent)), false});
  arrivals_.add(arrival);
  return {arrival->payload.data(), arrival->payload.size(), nullptr, arrival};
}

bool TagMatcher::land(int peer, Link& link, const Envelope& envelope, Landing& landing) {
  if (envelope.length > landing.left) {
    fail_on_malformed(peer);
  }
  Stores stores = Stores::cached;
  if (const Transfer* receive = landing.arrival ? nullptr : landing.receive) {
    const bool was_zeroed =
        receive->resizer != nullptr && receive->resizer->extend(landing.next + envelope.length);
    stores = was_zeroed ? Stores::cached : stores_for(receive->bytes());
  }
  if (!link.take(landing.next, stores)) {
    return false;
  }
  landing.next += envelope.length;
  landing.left -= envelope.length;
  if (landing.receive != nullptr) {
    landing.receive->moved = true;
  }
  return true;
}

bool TagMatcher::read_eager(int peer, Route& route, Link& link, const Envelope& envelope) {
  if (!route.eager) {
    const Signature& sent = envelope.signature;
    if (sent.count > largest_eager_bytes || bytes_of(sent) > largest_eager_bytes) {
      fail_on_malformed(peer);
    }
    const std::size_t bytes = bytes_of(sent);
    if (Transfer* receive = take_posted(peer, sent.root); receive && match(*receive, peer, sent)) {
      route.eager = {receive->data, bytes, receive};
    } else {
      route.eager = make_room(peer, sent);
    }
  }
  if (!land(peer, link, envelope, *route.eager)) {
    return false;
  }
  if (route.eager->left > 0) {
    return true;
  }
  ++come_at_once_;
  const Landing landed = *std::exchange(route.eager, std::nullopt);
  if (landed.arrival == nullptr) {
    finish_eager(*landed.receive);
  } else if (landed.receive == nullptr) {
    landed.arrival->is_whole = true;
  } else {
    hand_over(*landed.arrival, *landed.receive);
  }
  return true;
}

bool TagMatcher::read_one(int peer, Route& route) {
  Link* link = links_.links(Traffic::tagged)[peer];
  const Envelope* next = link != nullptr ? link->peek() : nullptr;
  return next != nullptr && read(peer, route, *link, *next);
}

[[gnu::flatten, gnu::noinline]] bool TagMatcher::read(int peer, Route& route, Link& link,
                                                      Envelope envelope) {
  if (!is_well_formed(envelope.signature)) {
    fail_on_malformed(peer);
  }
  return envelope.purpose == Purpose::eager ? read_eager(peer, route, link, envelope)
                                            : read_other(peer, route, link, envelope);
}

[[gnu::noinline]] bool TagMatcher::read_other(int peer, Route& route, Link& link,
                                              const Envelope& envelope) {
  const std::uint32_t id = envelope.sequence;
  if (envelope.purpose == Purpose::fragment && route.granted.contains(id)) {
    Landing& landing = route.granted[id];
    const bool landed = land(peer, link, envelope, landing);
    if (landed && landing.left == 0) {
      finished_.push_back(landing.receive);
      route.granted.erase(id);
    }
    return landed;
  }

  Landing no_payload;
  land(peer, link, envelope, no_payload);
  if (envelope.purpose == Purpose::announce) {
    Transfer* receive = take_posted(peer, envelope.signature.root);
    if (receive != nullptr && match(*receive, peer, envelope.signature)) {
      grant(*receive, id);
    } else {
      arrivals_.add(std::make_shared<Arrival>(Arrival{peer, envelope.signature, id}));
    }
  } else if (envelope.purpose == Purpose::grant && route.announced.contains(id)) {
    Transfer& send = *route.announced.extract(id).mapped();
    route.outbox.add_stream(send, id, piece_size(peer, send.bytes()));
  } else if (envelope.purpose == Purpose::credit &&
             envelope.signature.count <= route.credit_spent) {
    route.credit_spent -= envelope.signature.count;
  } else {
    fail_on_malformed(peer);
  }
  return true;
}

bool TagMatcher::expects_mail(const Route& route) const {
  return route.receives_posted + posted_for_any_ > 0 || route.eager || route.nudged ||
         !route.announced.empty() || !route.granted.empty();
}

bool TagMatcher::advance(std::vector<Transfer*>& finished) {
  // A receive from any source also listens to the peers that opened the link themselves.
  for (const auto& linked = links_.tagged_peers();
       posted_for_any_ > 0 && linked_peers_seen_ < linked.size(); ++linked_peers_seen_) {
    route_to(linked[linked_peers_seen_]);
  }
  bool moved = false;
  has_backlog_ = false;
  const std::size_t peers = peers_with_routes_.size();
  // Starting in turn keeps one busy sender from starving the others of such receives.
  first_to_read_ = first_to_read_ + 1 < peers ? first_to_read_ + 1 : 0;
  for (std::size_t turn = first_to_read_; turn < first_to_read_ + peers; ++turn) {
    const int peer = peers_with_routes_[turn < peers ? turn : turn - peers];
    Route& route = *routes_[peer];
    for (int reads = 0; reads < reads_per_burst && expects_mail(route); ++reads) {
      if (!read_one(peer, route)) {
        route.nudged = false;
        break;
      }
      moved = true;
    }
    if (Link* link = links_.links(Traffic::tagged)[peer];
        link != nullptr && !route.outbox.empty()) {
      if (route.outbox.pump(*link, finished_)) {
        route.sent_since_nudging = moved = true;
      }
    }
    if (!route.held.empty()) [[unlikely]] {
      moved = dispatch_held(route) || moved;
    }
    has_backlog_ = has_backlog_ || route.nudged || route.outbox.holds_eager();
  }
  if (!probes_.empty()) [[unlikely]] {
    answer_probes();
  }
  for (Transfer* transfer : finished_) {
    finished.push_back(transfer);
  }
  finished_.clear();
  return moved;
}

std::vector<int> TagMatcher::peers_owed_data() const {
  std::vector<int> peers;
  for (const int peer : peers_with_routes_) {
    if (routes_[peer]->outbox.holds_eager()) {
      peers.push_back(peer);
    }
  }
  return peers;
}

void TagMatcher::empty_links() {
  constexpr int most_reads = 100'000;  // A peer may still be sending.
  for (const int peer : std::vector(links_.tagged_peers())) {
    for (int reads = 0; reads < most_reads && read_one(peer, route_to(peer)); ++reads) {
    }
  }
}

std::vector<Transfer> TagMatcher::unreceived() {
  empty_links();
  return arrivals_.list();
}

std::vector<std::int64_t> TagMatcher::count_sent_at_once() const {
  std::vector<std::int64_t> counts(routes_.size());
  for (const int peer : peers_with_routes_) {
    counts[peer] = routes_[peer]->sent_at_once;
  }
  return counts;
}

std::int64_t TagMatcher::count_come_at_once() {
  empty_links();
  return come_at_once_;
}

void TagMatcher::nudge_peers() {
  const auto is_blocked = [&](int peer) {
    return !routes_[peer]->outbox.empty() && links_.links(Traffic::tagged)[peer] != nullptr;
  };
  if (std::none_of(peers_with_routes_.begin(), peers_with_routes_.end(), is_blocked)) {
    return;
  }
  // Not only the blocked peers: all readers share the room in which payloads are published.
  for (const int peer : peers_with_routes_) {
    if (std::exchange(routes_[peer]->sent_since_nudging, false) || is_blocked(peer)) {
      members_.send(peer, Nudge{});
    }
  }
}

void TagMatcher::on_nudge(int peer) {
  route_to(peer).nudged = true;
  has_backlog_ = true;
}

}  // namespace hocket::detail
