#pragma once

#include <string>
#include <unordered_map>

#include "rendezvous/addresses.hpp"
#include "rendezvous/roster.hpp"

namespace hocket::detail::meeting {

/// Virtual machines that were resumed from one snapshot have one boot id, and so claim to be one
/// host. The leader tells them apart by the addresses from which they dial.
class Clones {
 public:
  explicit Clones(std::uint64_t own_host) : own_host_(own_host) {}

  /// Gives a guest a host of its own if the one that it claims is known to be elsewhere.
  void tell_apart(Peer& guest, const Ip& dialled_from, const Ip& dialled_to);

 private:
  std::uint64_t own_host_;
  /// By host and destination, since a host may have a route and a source for each of those.
  std::unordered_map<std::string, Ip> first_seen_at_;
};

}  // namespace hocket::detail::meeting
