#include "native/tcp/tcp_link.hpp"

#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <string_view>

#include "algorithms/cutting.hpp"
#include "net/socket.hpp"

namespace hocket::detail {

namespace {

/// A small message arrives with its envelope in one system call.
constexpr std::size_t read_ahead_bytes = 4096 + sizeof(Envelope);
/// Shorter messages gain less from another flow than the second packet costs them.
constexpr std::size_t shortest_striped = 4096 + 1;
constexpr std::size_t shortest_stripe = 16 << 10;
/// Opening them costs about as much as sending this.
constexpr std::size_t worth_opening_flows = 1 << 20;

constexpr unsigned first_flow = 1;
constexpr unsigned length_bits = 24;
static_assert(max_message_bytes < 1U << length_bits && Stream::most_flows <= 32 - length_bits);

Duration shortest_round_trip(const Descriptor& socket) {
  tcp_info path{};
  socklen_t length = sizeof path;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &path, &length);
  return std::chrono::microseconds(path.tcpi_min_rtt == UINT32_MAX ? 0 : path.tcpi_min_rtt);
}

/// BBR's flows overfill a queue that they share, and then all wait for the one that lost most. On a
/// short path they can be held to what even 100 Gbit/s needs. Others are left to the kernel.
void limit_bytes_in_flight(const Descriptor& flow, Duration round_trip) {
  constexpr std::size_t bytes_per_microsecond = 12'500 / Stream::most_flows;
  constexpr std::size_t least = 64 << 10;  // The kernel doubles it.
  constexpr std::size_t most_that_anyone_may_ask = 208 << 10;
  std::array<char, 16> method{};
  socklen_t length = method.size() - 1;
  getsockopt(flow.get(), IPPROTO_TCP, TCP_CONGESTION, method.data(), &length);
  const std::size_t bytes =
      std::max(least, round_trip / std::chrono::microseconds(1) * bytes_per_microsecond);
  if (std::string_view(method.data()).starts_with("bbr") && bytes <= most_that_anyone_may_ask) {
    set_option(flow, SOL_SOCKET, SO_SNDBUF, static_cast<int>(bytes));
  }
}

}  // namespace

void TcpLink::add_flow(std::uint8_t number, Conduit conduit) {
  if ((open_ & (1U << number)) == 0) {
    if (is_open()) {
      limit_bytes_in_flight(conduit.socket(), round_trip());
    }
    flows_[number].conduit = std::make_shared<Conduit>(std::move(conduit));
    open_ |= 1U << number;
  }
}

bool TcpLink::Flow::is_just_not_ready(ssize_t result) {
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
    return true;
  }
  breakage = breakage.value_or(result < 0 ? errno : 0);
  return false;
}

bool TcpLink::for_each_stripe(FlowSet flows, std::size_t length, const auto& visit) {
  if (flows == first_flow) {
    return visit(0, 0, length);
  }
  const std::size_t count = std::popcount(flows);
  std::atomic<bool> all = true;
  const auto visit_some = [&](std::size_t first, std::size_t some) {
    FlowSet rest = flows;
    for (std::size_t index = 0; index < first + some; rest &= rest - 1, ++index) {
      const std::size_t offset = length * index / count;
      if (index >= first &&
          !visit(std::countr_zero(rest), offset, (length * (index + 1) / count) - offset)) {
        all.store(false, std::memory_order_relaxed);
      }
    }
  };
  striping_.crew != nullptr ? striping_.crew->share_jobs(count, std::cref(visit_some))
                            : visit_some(0, count);
  return all;
}

Duration TcpLink::round_trip() { return shortest_round_trip(flows_[0].conduit->socket()); }

std::size_t TcpLink::bytes_at_port() {
  std::size_t bytes = 0;
  for (const Flow& flow : flows_) {
    if (flow.conduit) {
      std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
      socklen_t length = sizeof memory;
      getsockopt(flow.conduit->socket().get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &length);
      bytes += memory[SK_MEMINFO_WMEM_ALLOC];
    }
  }
  return bytes;
}

// The kernel would take megabytes at once, and a trial's choices would show only after those.
void TcpLink::hold_back(bool is_on_trial) {
  constexpr int most_unsent = 128 << 10;
  if (std::exchange(is_held_back_, is_on_trial) != is_on_trial) {
    set_option(flows_[0].conduit->socket(), IPPROTO_TCP, TCP_NOTSENT_LOWAT,
               is_on_trial ? most_unsent : 0);
  }
}

std::size_t TcpLink::count_unacknowledged() const {
  std::size_t unacknowledged = 0;
  for (const Flow& flow : flows_) {
    unacknowledged += flow.conduit ? unacknowledged_on(flow.conduit->socket()) : 0;
  }
  return unacknowledged;
}

TcpLink::Wish TcpLink::wish_for(const Outgoing& message) {
  Wish wish = wish_of_network_for(message);
  if (striping_.crew != nullptr && message.envelope.length >= 2 * shortest_stripe &&
      written_ >= worth_opening_flows) {
    wish.flows = std::clamp<int>(striping_.crew->threads(), wish.flows, Stream::most_flows);
  }
  return wish;
}

TcpLink::Wish TcpLink::wish_of_network_for(const Outgoing& message) {
  const Envelope& next = message.envelope;
  if (next.length < shortest_striped) {
    return {};
  }
  if (striping_.is_forced) {
    return written_ < worth_opening_flows ? Wish() : Wish{Stream::most_flows};
  }
  FlowTrial* trial = message.takes_turns ? striping_.of_turns : striping_.of_streams;
  if (trial == nullptr) {
    return {};
  }
  trial->count_sent(next.length);
  if (trial->is_running()) {
    const std::size_t backlog = count_unacknowledged();
    const std::int64_t growth =
        static_cast<std::int64_t>(backlog) - std::exchange(last_backlog_, backlog);
    trial->note(
        {Clock::now(), next.sequence, next.length, backlog, growth, bytes_at_port(), round_trip()});
  }
  hold_back(trial->is_running());
  return {trial->flows(), trial->proven(), message.takes_turns};
}

TcpLink::FlowSet TcpLink::choose_flows(const Outgoing& message) {
  const Wish wish = wish_for(message);
  if (wish.flows == 1) {
    return first_flow;
  }
  if (Wish& asked_for = asked_for_[wish.takes_turns ? 1 : 0];
      wish.flows > asked_for.flows || wish.proven > asked_for.proven) {
    ask_for_flows_(asked_for = wish);
  }
  const FlowSet usable = open_ & ((1U << wish.flows) - 1);
  const int stripes = std::clamp(static_cast<int>(message.envelope.length / shortest_stripe), 1,
                                 std::popcount(usable));
  FlowSet chosen = 0;
  while (std::popcount(chosen) < stripes) {
    chosen |= usable & (1U << (next_flow_++ % Stream::most_flows));
  }
  return chosen;
}

bool TcpLink::send(const Outgoing& message) {
  const std::size_t length = message.envelope.length;
  sending_on_ = sending_on_ != 0 ? sending_on_ : choose_flows(message);
  Envelope envelope = message.envelope;
  envelope.length |= (sending_on_ == first_flow ? 0 : sending_on_) << length_bits;
  const Conduit::Bytes head = std::as_bytes(std::span(&envelope, 1));
  const bool is_announced = (sending_on_ & first_flow) != 0 || flows_[0].send(head, {});
  const auto send_stripe = [&](int number, std::size_t offset, std::size_t size) {
    return flows_[number].send(number == 0 ? head : Conduit::Bytes(),
                               {message.payload + offset, size});
  };
  if (!for_each_stripe(sending_on_, length, send_stripe) || !is_announced) {
    return false;
  }
  sending_on_ = 0;
  written_ += head.size() + length;
  std::ranges::for_each(flows_, [](Flow& flow) { flow.sent = 0; });
  return true;
}

bool TcpLink::Flow::send(Conduit::Bytes head, Conduit::Bytes body) {
  const std::size_t total = head.size() + body.size();
  if (sent < total) {
    const std::size_t of_head = std::min(sent, head.size());
    const ssize_t written = conduit->send(head.subspan(of_head), body.subspan(sent - of_head));
    sent += std::max<ssize_t>(written, 0);
    wants_room = sent < total && (written > 0 || is_just_not_ready(written));
  }
  return sent == total;
}

std::size_t TcpLink::Flow::receive(std::byte* destination, std::size_t most) {
  const ssize_t got = conduit->receive(destination, most);
  // An ended socket is always readable, so waiting on it would spin.
  wants_data = got > 0 ? static_cast<std::size_t>(got) < most : is_just_not_ready(got);
  return std::max<ssize_t>(got, 0);
}

bool TcpLink::buffer(std::size_t needed, std::size_t most) {
  if (buffered() >= needed) {
    return true;
  }
  if (begin_ > 0 && (buffered() == 0 || begin_ + most > buffer_.size())) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, buffered());
    end_ -= std::exchange(begin_, 0);
  }
  if (buffer_.size() < begin_ + most) {
    buffer_.resize(begin_ + most + sizeof(Envelope));
  }
  end_ += flows_[0].receive(buffer_.data() + end_, most - buffered());
  return buffered() >= needed;
}

const Envelope* TcpLink::peek() {
  if (arriving_on_ == 0) {
    if (!buffer(sizeof envelope_, read_ahead_bytes)) {
      return nullptr;
    }
    std::memcpy(&envelope_, buffer_.data() + begin_, sizeof envelope_);
    begin_ += sizeof envelope_;
    arriving_on_ = std::max(envelope_.length >> length_bits, first_flow);
    envelope_.length &= (1U << length_bits) - 1;
  }
  return &envelope_;
}

bool TcpLink::has_whole_message() {
  std::size_t collected = arriving_on_ == first_flow ? buffered() : 0;
  for (const Flow& flow : flows_) {
    collected += flow.received;
  }
  return arriving_on_ != 0 && collected >= envelope_.length;
}

bool TcpLink::collect(std::byte* destination) {
  const auto collect_stripe = [&](int number, std::size_t offset, std::size_t size) {
    Flow& flow = flows_[number];
    const std::size_t before = flow.received;
    if (const std::size_t ready = std::min(number == 0 ? buffered() : 0, size - before);
        ready > 0) {
      std::memcpy(destination + offset + before, buffer_.data() + begin_, ready);
      begin_ += ready;
      flow.received += ready;
    }
    // The sender may have a flow a moment before we do.
    if (flow.received < size && flow.conduit) {
      flow.received += flow.receive(destination + offset + flow.received, size - flow.received);
    }
    return flow.received == size;
  };
  return for_each_stripe(arriving_on_, envelope_.length, collect_stripe);
}

void TcpLink::move_on() {
  arriving_on_ = 0;
  is_joining_ = false;
  std::ranges::for_each(flows_, [](Flow& flow) { flow.received = 0; });
}

bool TcpLink::take(std::byte* destination, Stores /*stores*/) {
  if (!collect(is_joining_ ? joined_.data() : destination)) {
    return false;
  }
  if (is_joining_) {
    std::copy_n(joined_.begin(), envelope_.length, destination);
  }
  move_on();
  return true;
}

const std::byte* TcpLink::view() {
  const std::size_t length = envelope_.length;
  if (arriving_on_ == first_flow) {
    return buffer(length, length + sizeof(Envelope)) ? buffer_.data() + begin_ : nullptr;
  }
  is_joining_ = true;
  joined_.resize(std::max(joined_.size(), length));
  return collect(joined_.data()) ? joined_.data() : nullptr;
}

bool TcpLink::release() {
  begin_ += is_joining_ ? 0 : envelope_.length;
  move_on();
  return true;
}

void TcpLink::close() {
  flows_ = {};
  buffer_ = std::vector<std::byte>();
  joined_ = std::vector<std::byte>();
}

std::shared_ptr<const Descriptor> TcpLink::socket_of(std::uint8_t flow) const {
  return {flows_[flow].conduit, &flows_[flow].conduit->socket()};
}

std::optional<int> TcpLink::breakage() const {
  // Where one flow has a reason, the others' ends follow from it.
  std::optional<int> worst;
  for (const Flow& flow : flows_) {
    worst = worst.value_or(0) == 0 && flow.breakage ? flow.breakage : worst;
  }
  return worst;
}

int TcpLink::note_end_of(std::uint8_t flow) {
  if (!breakage()) {
    flows_[flow].breakage = connect_result(*socket_of(flow));
  }
  return *breakage();
}

void TcpLink::take_stalls(std::vector<Stall>& stalls) {
  for (Flow& flow : flows_) {
    if (flow.wants_data || flow.wants_room) {
      stalls.push_back({{flow.conduit, &flow.conduit->socket()},
                        std::exchange(flow.wants_data, false),
                        std::exchange(flow.wants_room, false)});
    }
  }
}

}  // namespace hocket::detail
