#include "native/link_table.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

constexpr std::array all_traffic{Traffic::collective, Traffic::tagged};

std::size_t index_of(Traffic traffic) { return static_cast<std::size_t>(traffic); }

}  // namespace

LinkTable::LinkTable(const Members& members, const Topology& topology, Fallback fallback)
    : members_(members), fallback_(fallback), shm_(members, topology), tcp_(members, shm_.bell()) {
  for (const int host : topology.host_of) {
    tries_memory_.push_back(topology.shared_memory && host == topology.host_of[members.rank()]);
  }
  wanted_.fill(std::vector<bool>(members.size()));
  links_.fill(std::vector<Link*>(members.size()));
}

void LinkTable::connect(int peer, Traffic traffic) {
  if (links_[index_of(traffic)][peer] != nullptr) {
    return;
  }
  wanted_[index_of(traffic)][peer] = true;
  if (tries_memory_[peer]) {
    act_on(peer, shm_.connect(peer));
  } else {
    tcp_.connect(peer, traffic);
  }
}

void LinkTable::act_on(int peer, ShmTransport::Outcome outcome) {
  if (outcome == ShmTransport::Outcome::impossible) {
    const std::string problem =
        fmt::format("{} cannot share memory with {}, as {}", members_.describe(members_.rank()),
                    members_.describe(peer), shm_.obstacle(peer));
    if (fallback_ == Fallback::none) {
      throw make_error(ErrorCode::system,
                       problem + R"(; the channel is "shm", and "auto" would use TCP between them)",
                       {members_.rank(), peer});
    }
    if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
      warn(problem + "; such pairs use TCP, which is slower");
    }
    tries_memory_[peer] = false;
  }
  for (const Traffic traffic : all_traffic) {
    if (outcome == ShmTransport::Outcome::linked) {
      enter(peer, traffic, shm_.link(peer, traffic));
    } else if (outcome == ShmTransport::Outcome::impossible && wanted_[index_of(traffic)][peer]) {
      tcp_.connect(peer, traffic);
    }
  }
}

void LinkTable::enter(int peer, Traffic traffic, Link& link) {
  if (std::exchange(links_[index_of(traffic)][peer], &link) == nullptr &&
      traffic == Traffic::tagged) {
    tagged_peers_.push_back(peer);
  }
}

void LinkTable::on_message(int peer, const Message& message, const Descriptor& attached) {
  if (const auto* wanted = std::get_if<StreamWanted>(&message)) {
    tcp_.connect(peer, wanted->traffic);
  } else if (const auto* sharing = std::get_if<Sharing>(&message)) {
    if (sharing->region == Sharing::mailbox_segment) {
      act_on(peer, shm_.on_message(peer, *sharing, attached));
    } else {
      shm_.regions().on_message(peer, *sharing, attached);
    }
  }
}

void LinkTable::on_stream(int peer, Traffic traffic, Descriptor socket) {
  enter(peer, traffic, tcp_.on_stream(peer, traffic, std::move(socket)));
}

}  // namespace hocket::detail
