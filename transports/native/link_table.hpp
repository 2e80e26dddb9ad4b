#pragma once

#include <array>
#include <span>
#include <vector>

#include "mesh/members.hpp"
#include "native/transport.hpp"

namespace hocket::detail {

/// Links with each peer of a group on first use, by the best transport that turns out to work.
class LinkTable final : public Transport::Observer {
 public:
  explicit LinkTable(const Members& members);
  /// Best first, and before any other call. It must outlive the table's use.
  void add(Transport& transport);

  [[nodiscard]] std::span<Transport* const> transports() const { return transports_; }
  /// The one that is in use for `peer`, or will be tried next.
  [[nodiscard]] Transport& transport_to(int peer) const { return *chosen_[peer]; }
  /// By rank. An entry is null until that peer is connected.
  [[nodiscard]] std::span<Link* const> links(Traffic traffic) const {
    return links_[static_cast<std::size_t>(traffic)];
  }
  /// The peers that have a link for tagged messages, in the order in which they got it.
  [[nodiscard]] const std::vector<int>& tagged_peers() const { return tagged_peers_; }

  /// The group is woken once the link is there.
  void connect(int peer, Traffic traffic);

 private:
  void on_linked(int peer, Traffic traffic, Link& link) override;
  void on_unreachable(Transport& transport, int peer, const std::string& reason) override;

  const Members& members_;
  std::vector<Transport*> transports_;
  std::vector<Transport*> chosen_;  ///< By rank.
  std::array<std::vector<bool>, 2> wanted_;
  std::array<std::vector<Link*>, 2> links_;
  std::vector<int> tagged_peers_;
};

}  // namespace hocket::detail
