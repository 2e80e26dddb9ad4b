#include "native/link_table.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

std::size_t index_of(Traffic traffic) { return static_cast<std::size_t>(traffic); }

}  // namespace

LinkTable::LinkTable(const Members& members) : members_(members), chosen_(members.size()) {
  wanted_.fill(std::vector<bool>(members.size()));
  links_.fill(std::vector<Link*>(members.size()));
}

void LinkTable::add(Transport& transport) {
  transports_.push_back(&transport);
  for (int peer = 0; peer < members_.size(); ++peer) {
    if (chosen_[peer] == nullptr && transport.can_reach(peer)) {
      chosen_[peer] = &transport;
    }
  }
}

void LinkTable::connect(int peer, Traffic traffic) {
  if (links_[index_of(traffic)][peer] == nullptr) {
    wanted_[index_of(traffic)][peer] = true;
    chosen_[peer]->connect(peer, traffic);
  }
}

void LinkTable::on_linked(int peer, Traffic traffic, Link& link) {
  if (std::exchange(links_[index_of(traffic)][peer], &link) == nullptr &&
      traffic == Traffic::tagged) {
    tagged_peers_.push_back(peer);
  }
}

void LinkTable::on_unreachable(Transport& transport, int peer, const std::string& reason) {
  if (chosen_[peer] != &transport) {
    return;
  }
  const std::string problem =
      fmt::format("{} cannot use {} with {}, as {}", members_.describe(members_.rank()),
                  transport.name(), members_.describe(peer), reason);
  const auto next = std::find_if(std::ranges::find(transports_, &transport) + 1, transports_.end(),
                                 [&](const Transport* each) { return each->can_reach(peer); });
  if (next == transports_.end()) {
    throw make_error(ErrorCode::system, problem + R"(; the channel "auto" would fall back on TCP)",
                     {members_.rank(), peer});
  }
  chosen_[peer] = *next;
  if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
    warn(fmt::format("{}; such pairs use {}, which is slower", problem, (*next)->name()));
  }
  for (const Traffic traffic : {Traffic::collective, Traffic::tagged}) {
    if (wanted_[index_of(traffic)][peer]) {
      connect(peer, traffic);
    }
  }
}

}  // namespace hocket::detail
