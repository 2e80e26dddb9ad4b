#pragma once

#include <cstdint>
#include <vector>

#include "net/socket.hpp"

namespace hocket::detail {

/// What a process tells the `hocket run` that started it, each on a connection of its own.
struct Report {
  enum class Kind : std::uint8_t {
    meeting,  ///< It has begun to wait for all the others.
    joined,
    heals,      ///< Its job takes newcomers.
    regrouped,  ///< Its world goes on without some.
    totals,
  };

  Kind kind{};
  std::vector<int> left_out{};  ///< Pids.
  std::vector<int> silent{};    ///< Those of them that may still be running.
  std::int64_t waited_ns = 0;
  std::int64_t lived_ns = 0;
  int rank = 0;  ///< As the launcher numbers them.
  int pid = 0;

  void fields(auto& visit) { visit(kind, left_out, silent, waited_ns, lived_ns, rank, pid); }
};

inline constexpr const char* desk_variable = "HOCKET_RUN_DESK";

/// Where reports go. It depends on the job's variables, so that a job which another launcher starts
/// inside a rank finds nobody there.
SocketAddress launchers_desk();

/// Whether a meeting of so many is the one that the launcher's variables describe.
bool is_launchers_size(int size);

/// Never waits, and does nothing under other launchers.
void tell_launcher(Report report);

}  // namespace hocket::detail
