#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rendezvous/addresses.hpp"
#include "rendezvous/roster.hpp"

namespace hocket::detail {

/// The one ticket: whom to dial, and what to prove to them. Launchers deliver rank 0's,
/// `Communicator::invitation` puts a group's into words, and PyTorch's handles are a process's.
/// Its form must never change, so that a process of another release gets as far as the handshake
/// that tells it so.
struct Invitation {
  static constexpr std::string_view scheme = "hocket://";
  static constexpr std::string_view to_elastic_job = "elastic";
  static constexpr std::size_t most_members = 32;

  struct Member {
    ProcessId id = 0;
    std::uint64_t host = 0;        ///< Zero if that is not known.
    std::vector<meeting::Ip> ips;  ///< The best guess first.
    std::uint16_t port = 0;

    void fields(auto& visit) { visit(id, host, ips, port); }
  };

  GroupId lineage = 0;
  Key salt{};
  bool needs_secret = false;
  std::vector<Member> members;
  std::string enclosure{};  ///< What a handle adds, or else what kind of job it is.

  void fields(auto& visit) { visit(lineage, salt, needs_secret, members, enclosure); }

  /// Of too many `peers`, it takes one from each host in turn.
  static Invitation naming(std::span<const Peer* const> peers, GroupId lineage,
                           const JobKeys& keys);
  [[nodiscard]] std::string to_text() const;
  /// Empty unless `text` is a whole one.
  static std::optional<Invitation> from_text(std::string_view text);
};

}  // namespace hocket::detail
