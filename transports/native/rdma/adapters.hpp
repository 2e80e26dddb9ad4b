#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rendezvous/roster.hpp"

struct fi_info;

namespace hocket::detail {

/// A network device with one of its addresses, as a provider offers it.
struct Adapter {
  std::string provider;  ///< Such as "verbs;ofi_rxm".
  std::string name;
  std::string ip;  ///< Empty on a fabric with addresses of its own.
  int numa_node = anywhere;
  std::shared_ptr<fi_info> info{};

  /// Whether its provider makes do with sockets.
  [[nodiscard]] bool is_emulated() const;
  [[nodiscard]] std::string describe() const;
};

/// Those of the best provider, or of the one that FI_PROVIDER names. Throws `unsupported` if there
/// is none, or if this process may not pin enough memory for it.
std::vector<Adapter> usable_adapters();

struct ChosenAdapter {
  Adapter adapter;
  std::string reason;
};

/// The nearest to `self`. Ranks take turns among those that are equally near.
ChosenAdapter choose_adapter(std::span<const Adapter> adapters, const Peer& self);

}  // namespace hocket::detail
