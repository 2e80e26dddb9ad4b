#include "simulator/simulation.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <optional>

#include "algorithms/algorithms.hpp"
#include "failure/history.hpp"
#include "native/plan_runner.hpp"

namespace hocket::test {

namespace {

using detail::Envelope;
using detail::Outgoing;

void combining_kernel(std::span<const detail::Operand> operands, std::byte* out, std::size_t count,
                      int /*contributors*/) {
  std::array<std::uint64_t, detail::max_operands> values{};
  for (std::size_t offset = 0; offset < count * sizeof values[0]; offset += sizeof values[0]) {
    for (std::size_t index = 0; index < operands.size(); ++index) {
      std::memcpy(&values.at(index), operands[index].data + offset, sizeof values[0]);
    }
    const std::uint64_t result = combine_as_tree({values.data(), operands.size()});
    std::memcpy(out + offset, &result, sizeof result);
  }
}

/// One direction of a link. A message stays in its sender's memory until the receiver reads it.
struct Wire {
  struct Offer {
    Outgoing message;
    int hops = 0;
  };

  std::deque<Offer> offered;  ///< Loans, and after them at most one other.
  bool is_waiting = false;    ///< For that one to be read.
  std::size_t bytes = 0;
};

class UnbufferedLink final : public detail::Link {
 public:
  UnbufferedLink(Wire& out, Wire& in, int& hops, std::size_t& events)
      : out_(out), in_(in), hops_(hops), events_(events) {}

  bool send(const Outgoing& message) override {
    if (!out_.is_waiting) {
      out_.offered.push_back({message, hops_ + 1});
      ++events_;
    }
    const bool was_waiting = out_.is_waiting;
    out_.is_waiting = !message.may_lend && !out_.offered.empty();
    events_ += was_waiting && !out_.is_waiting ? 1 : 0;
    return !out_.is_waiting;
  }
  bool has_loans() override { return !out_.offered.empty(); }
  const Envelope* peek() override {
    if (held_) {
      return &*held_;
    }
    return in_.offered.empty() ? nullptr : &in_.offered.front().message.envelope;
  }
  bool has_whole_message() override { return peek() != nullptr; }
  bool take(std::byte* destination, detail::Stores /*stores*/) override {
    const std::byte* payload = view();
    std::copy_n(payload, held_->length, destination);
    return release();
  }
  const std::byte* view() override {
    if (!held_) {
      const auto [message, hops] = in_.offered.front();
      in_.offered.pop_front();
      held_ = message.envelope;
      held_hops_ = hops;
      payload_.reserve(1);
      payload_.assign(message.payload, message.payload + held_->length);
      in_.bytes += held_->length;
      ++events_;
    }
    return payload_.data();
  }
  bool release() override {
    hops_ = std::max(hops_, held_hops_);
    held_.reset();
    return true;
  }

 private:
  Wire& out_;
  Wire& in_;
  int& hops_;
  std::size_t& events_;
  std::optional<Envelope> held_;
  int held_hops_ = 0;
  std::vector<std::byte> payload_;
};

struct SimulatedRank {
  explicit SimulatedRank(int size) : links(size), runner(links) {}

  detail::Plan plan;
  std::vector<detail::Link*> links;
  detail::PlanRunner runner;
  int hops = 0;
  bool finished = false;
};

}  // namespace

std::uint64_t combine(std::uint64_t left, std::uint64_t right) {
  return detail::mix(detail::mix(1, left), right);
}

std::uint64_t combine_as_tree(std::span<const std::uint64_t> values) {
  if (values.size() == 1) {
    return values.front();
  }
  const std::size_t head = std::bit_floor(values.size() - 1);
  return combine(combine_as_tree(values.first(head)), combine_as_tree(values.subspan(head)));
}

Traffic simulate(const std::vector<detail::Call>& calls, const detail::Topology& topology,
                 const detail::Medium& medium) {
  const int size = topology.size();
  Traffic traffic;
  std::size_t events = 0;
  std::map<std::pair<int, int>, Wire> wires;
  std::deque<UnbufferedLink> links;
  std::deque<SimulatedRank> ranks;
  for (int rank = 0; rank < size; ++rank) {
    SimulatedRank& self = ranks.emplace_back(size);
    self.plan = detail::make_plan(calls[rank], topology, rank, medium);
    for (const int peer : self.plan.peers) {
      self.links[peer] =
          &links.emplace_back(wires[{rank, peer}], wires[{peer, rank}], self.hops, events);
    }
    self.runner.start(self.plan, calls[rank], combining_kernel);
    traffic.most_peers = std::max(traffic.most_peers, self.plan.peers.size());
  }

  for (int running = size; running > 0 && !traffic.deadlocked;) {
    const std::size_t events_before = events;
    for (SimulatedRank& rank : ranks) {
      // A rank that lends goes as far as it can, to overwrite whatever it may.
      for (bool goes_on = !rank.finished; goes_on;) {
        const detail::Progress progress = rank.runner.advance();
        goes_on = topology.lending && progress == detail::Progress::moved;
        events += progress == detail::Progress::stalled ? 0 : 1;
        rank.finished = progress == detail::Progress::finished;
        running -= rank.finished ? 1 : 0;
        traffic.hops = std::max(traffic.hops, rank.hops);
      }
    }
    traffic.deadlocked = events == events_before;
  }

  std::vector<std::size_t> in(size);
  std::vector<std::size_t> out(size);
  for (const auto& [ends, wire] : wires) {
    traffic.most_bytes_out = std::max(traffic.most_bytes_out, out[ends.first] += wire.bytes);
    traffic.most_bytes_in = std::max(traffic.most_bytes_in, in[ends.second] += wire.bytes);
    traffic.bytes_by_sender_and_reader[ends] = wire.bytes;
    if (topology.host_of[ends.first] != topology.host_of[ends.second]) {
      traffic.bytes_between_hosts += wire.bytes;
    }
  }
  return traffic;
}

}  // namespace hocket::test
