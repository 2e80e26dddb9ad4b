#pragma once

#include <string>
#include <vector>

#include "rendezvous/variables.hpp"

namespace hocket::detail::meeting {

/// What one launcher has left in the environment. Nothing is checked until it is used.
struct Launcher {
  enum class Exchange { master_address, pmix, pmi, slurm_step };

  std::string name;
  Exchange exchange;
  Given rank;
  Given size;
  bool one_host = false;  ///< False if it does not say.
};

/// Innermost first. Launchers nest, as torchrun does within srun, and each leaves its variables.
std::vector<Launcher> detect_launchers();

/// For a process that is about to be a world of one: what in the environment says that a launcher
/// may have started others with it, as in "PMI_SIZE is 4". Empty if nothing does.
std::string sign_of_other_ranks();

/// Whether torchrun's agent holds MASTER_PORT, so that rank 0 cannot.
bool agent_holds_master_port();

}  // namespace hocket::detail::meeting
