#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "rendezvous/roster.hpp"

namespace hocket::detail {

/// The processes that this one has heard of, numbered in that order. The numbers are this process's
/// own, so messages carry ids. Thread-safe.
class Registry {
 public:
  struct Entry {
    Peer peer;  ///< Only an id, if it has been mentioned but not introduced.
    Key key{};
  };

  /// Numbers its processes by their ranks.
  explicit Registry(const Roster& roster);

  [[nodiscard]] int self() const { return self_; }
  int number_of(ProcessId id);
  /// Returns its number. What is known of another process that listens stays as it is.
  int introduce(const Peer& peer, const Key& key);

  /// What these return never changes, and lasts as long as the registry.
  [[nodiscard]] const Entry& entry(int process) const;
  [[nodiscard]] const Peer& operator[](int process) const { return entry(process).peer; }

 private:
  int self_;
  mutable std::mutex mutex_;
  std::deque<Entry> versions_;
  std::vector<const Entry*> latest_;
  std::unordered_map<ProcessId, int> numbers_;
};

}  // namespace hocket::detail
