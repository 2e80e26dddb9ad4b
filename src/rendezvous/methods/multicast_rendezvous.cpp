#include <algorithm>
#include <map>
#include <utility>

#include "base/wire.hpp"
#include "rendezvous/methods/methods.hpp"
#include "rendezvous/methods/multicast.hpp"

// Processes without ranks each repeat a random id. The one that has heard from a whole world, and
// has the lowest id in it, leads. Anyone on the link can listen and speak, so only signed calls
// can end a leader's meeting.

namespace hocket::detail::meeting {

namespace {

class MulticastRendezvous : public RendezvousMethod {
 public:
  MulticastRendezvous(const Participant& self, const Endpoint& group)
      : self_(self),
        group_(*Ip::parse(group.host), group.port, self.interface()),
        own_{derive_key(encode(*Ip::parse(group.host), self.job)),
             *decode<std::uint64_t>(random_bytes(8)), self.size} {}

  std::optional<Door> open() override {
    if (self_.rank ? *self_.rank != 0 : !is_elected()) {
      return std::nullopt;
    }
    Door door = open_new_door(self_, false);
    own_.invitation = door.invitation;
    leader_.reset();
    return door;
  }

  Directions find(TimePoint until) override {
    if (!self_.rank && !leader_ && Clock::now() >= next_call_) {
      group_.send(encode(own_));
      next_call_ = Clock::now() + interval();
    }
    listen(std::min(until, Clock::now() + std::chrono::milliseconds(10)));
    if (leader_) {
      return {leader_->call.invitation, true};
    }
    return {.problem = self_.rank ? "no invitation was heard"
                                  : fmt::format("{} of {} processes were heard",
                                                candidates_.size() + 1, self_.size)};
  }

  bool remind() override {
    listen({});
    const std::optional<Heard> rival = std::exchange(leader_, std::nullopt);
    if (rival) {
      own_.signature = sign(signing_key(self_, *own_.invitation), encode(own_.id, rival->call.id));
    }
    group_.send(encode(own_));
    if (rival &&
        is_signed(rival->call.signature, signing_key(self_, *rival->call.invitation),
                  encode(rival->call.id, own_.id)) &&
        !std::exchange(clash_reported_, true)) {
      throw make_error(ErrorCode::rendezvous,
                       "two processes claim to be rank 0 in the multicast group; if they belong to "
                       "different jobs, give each a name with ?job=NAME",
                       {0});
    }
    return false;
  }

 private:
  struct Heard {
    MulticastCall call;
    TimePoint when;
  };

  /// Everyone hears everyone, so larger worlds speak more slowly.
  [[nodiscard]] Duration interval() const { return std::chrono::milliseconds(20 + self_.size); }

  /// Waits until `until` for a first datagram, then takes those that are already there.
  void listen(TimePoint until) {
    constexpr int most_at_once = 10'000;  // A flood must not keep the deadline from being seen.
    for (int count = 0; count < most_at_once; ++count) {
      const std::optional<std::string> datagram = group_.receive(std::exchange(until, {}));
      if (!datagram) {
        break;
      }
      const std::optional<MulticastCall> call = decode<MulticastCall>(*datagram);
      if (!call || call->job != own_.job || call->id == own_.id) {
        continue;
      }
      if (call->invitation && !call->invitation->members.empty()) {
        leader_ = {*call, Clock::now()};
      } else if (std::ssize(candidates_) < 2 * self_.size || candidates_.contains(call->id)) {
        candidates_[call->id] = {*call, Clock::now()};
      }
    }
    const TimePoint too_old = Clock::now() - std::chrono::seconds(1) - 3 * interval();
    std::erase_if(candidates_, [&](const auto& entry) { return entry.second.when < too_old; });
    if (leader_ && leader_->when < too_old) {
      leader_.reset();
    }
  }

  /// The smallest size that anyone claims is enough, so that a disagreement reaches the meeting.
  [[nodiscard]] bool is_elected() const {
    int quorum = self_.size;
    for (const auto& [id, heard] : candidates_) {
      quorum = std::min(quorum, std::max(heard.call.size, 2));
    }
    return !leader_ && std::ssize(candidates_) + 1 >= quorum &&
           own_.id < candidates_.begin()->first;
  }

  const Participant& self_;
  MulticastGroup group_;
  MulticastCall own_;
  TimePoint next_call_;
  std::map<std::uint64_t, Heard> candidates_;
  std::optional<Heard> leader_;
  bool clash_reported_ = false;
};

}  // namespace

std::unique_ptr<RendezvousMethod> multicast_rendezvous(const Participant& self,
                                                       const Endpoint& group) {
  return std::make_unique<MulticastRendezvous>(self, group);
}

}  // namespace hocket::detail::meeting
