#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "hocket/options.hpp"

namespace hocket::detail {

enum class ChannelKind : std::uint8_t { automatic, shm, tcp, gloo, nccl, rdma };

/// As users type it: "auto", "shm" and so on.
std::string_view to_string(ChannelKind kind);

/// Whether a library of another's carries its data between hosts, where it cannot be encrypted.
inline bool is_beyond_tls(ChannelKind kind) { return kind >= ChannelKind::gloo; }

enum class Encryption : std::uint8_t { between_hosts, never, always };

/// As a state of HOCKET_ENCRYPT: "not set", "off" or "on".
std::string_view to_string(Encryption encryption);

/// Options with the environment's values and the defaults filled in, all checked.
struct Settings {
  ChannelKind channel = ChannelKind::automatic;
  Duration timeout = std::chrono::minutes(10);
  std::string trace_folder;
  int threads = 1;
  Duration host_timeout = std::chrono::minutes(1);
  Encryption encryption = Encryption::between_hosts;
};

/// Throws `invalid_argument`, naming the option or variable, its value and what was expected.
Settings resolve_settings(const Options& options);

}  // namespace hocket::detail
