#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hocket/error.hpp"
#include "rendezvous/addresses.hpp"
#include "rendezvous/roster.hpp"
#include "rendezvous/settings.hpp"
#include "rendezvous/variables.hpp"

namespace hocket::detail::meeting {

inline constexpr int most_ranks = 1 << 20;

/// After this long a rank that is still waiting says so, once.
inline constexpr std::chrono::seconds warn_after{30};

/// Marks a HOCKET_SECRET that `hocket run` made up. No user knows it, so no newcomer needs it.
inline constexpr std::string_view made_up_secret_prefix = "hocket-run-";

/// This process and its settings, as it sets out to lead a meeting or to join one.
struct Participant {
  std::optional<int> rank;
  int size = 1;
  std::string job;
  std::string secret;
  /// Whether strangers cannot read or write what carries the meeting's invitation.
  bool has_private_exchange = false;
  bool is_newcomer = false;  ///< To a job that was running.
  Settings settings;
  Peer identity;  ///< With no id and no addresses.
  TimePoint start = Clock::now();
  std::vector<Interface> interfaces;  ///< From HOCKET_INTERFACE.
  Given port_range;
  std::vector<std::uint16_t> ports{0};  ///< Ascending; just 0, which is any, without a range.

  [[nodiscard]] TimePoint deadline() const { return start + settings.timeout; }
  /// The first of those, which alone serves the meeting and control messages.
  [[nodiscard]] std::optional<Interface> interface() const {
    return interfaces.empty() ? std::nullopt : std::optional(interfaces.front());
  }
  [[nodiscard]] Peer as_new_peer() const;
  [[nodiscard]] std::string users_secret() const;

  [[nodiscard]] std::vector<Ip> ips_to_listen_at(bool one_host) const;
  /// Listens at one of `ips` on one of `candidates`, or throws that the range is too small.
  [[nodiscard]] Descriptor listen(const std::vector<Ip>& ips,
                                  const std::vector<std::uint16_t>& candidates) const;
  /// Opens a rank's listeners and gives `peer` their addresses, or throws. `outward` is where
  /// other hosts reach this one, in a job that has any.
  Listeners listen_as(Peer& peer, const std::optional<Ip>& outward) const;
};

/// Reads HOCKET_SECRET, HOCKET_INTERFACE and HOCKET_PORT_RANGE, or their options.
Participant make_participant(const Options& options, const Settings& settings);

std::vector<std::uint16_t> parse_port_range(const Given& range);

/// As `Peer::host`.
std::uint64_t own_host();

/// The error's text without the library's prefix, to quote in another.
std::string reason_in(const std::exception& error);

}  // namespace hocket::detail::meeting
