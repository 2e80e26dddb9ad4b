#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rendezvous/protocol/method.hpp"

namespace hocket::detail::meeting {

/// What a leader publishes when its address is not agreed beforehand.
struct Invitation {
  /// The longest value that PMI-1 carries.
  static constexpr std::size_t longest_text = 1000;

  HostId host;
  std::vector<Ip> near;  ///< For guests on the leader's host.
  std::vector<Ip> far;   ///< For the others, best guess first.
  std::uint16_t port = 0;
  std::string fresh_secret;

  void fields(auto& visit) { visit(host, near, far, port, fresh_secret); }

  [[nodiscard]] std::string to_text() const;
  static std::optional<Invitation> from_text(std::string_view text);

  /// The addresses that may lead to the leader from this process.
  [[nodiscard]] Directions directions() const;
};

/// A datagram of the multicast method: a candidate's, or with an invitation the leader's.
struct MulticastCall {
  Key job{};  ///< A digest of the group's address and the job's name.
  std::uint64_t id = 0;
  int size = 0;
  std::optional<Invitation> invitation{};

  void fields(auto& visit) { visit(job, id, size, invitation); }
};

/// Opens a door with a fresh secret, on loopback if `one_host`, and describes it in `invitation`.
Door open_door(const Participant& self, bool one_host, Invitation& invitation);

/// The directions in `text`, or none with `problem` if it is no invitation.
Directions follow_invitation(std::string_view text, const std::string& problem);

}  // namespace hocket::detail::meeting
