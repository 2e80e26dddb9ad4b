#include "mesh/registry.hpp"

namespace hocket::detail {

Registry::Registry(const Roster& roster) : self_(roster.rank) {
  const Key job = roster.keys.job();
  for (const Peer& peer : roster.peers) {
    introduce(peer, key_of(peer.id, job));
  }
}

int Registry::number_of(ProcessId id) {
  const std::scoped_lock lock(mutex_);
  const auto [found, is_new] = numbers_.try_emplace(id, static_cast<int>(latest_.size()));
  if (is_new) {
    latest_.push_back(&versions_.emplace_back(Entry{{.id = id, .host_name = "unknown host"}}));
  }
  return found->second;
}

int Registry::introduce(const Peer& peer, const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto [found, is_new] = numbers_.try_emplace(peer.id, static_cast<int>(latest_.size()));
  const Entry*& latest = is_new ? latest_.emplace_back() : latest_[found->second];
  if (is_new || found->second == self_ || latest->peer.tcp_address.port() == 0) {
    latest = &versions_.emplace_back(Entry{peer, key});
  }
  return found->second;
}

const Registry::Entry& Registry::entry(int process) const {
  const std::scoped_lock lock(mutex_);
  return *latest_.at(process);
}

}  // namespace hocket::detail
