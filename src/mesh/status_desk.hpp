#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mesh/messages.hpp"
#include "net/acceptor.hpp"
#include "net/socket.hpp"

// `hocket status` sends an empty frame to the door of a process on its own host, and gets an
// Introduction. With that it puts a StatusQuestion to each process of the job, at its door or its
// listener, so that the ranks need not connect to each other.

namespace hocket::detail {

/// Begins the abstract Unix name of each door. The pid comes next.
inline constexpr std::string_view status_door_prefix = "hocket-status-";
SocketAddress status_door_of(const Peer& process);
/// A door goes by who the kernel says is calling. Its handshake only compares versions.
inline Credentials status_door_key() { return {}; }

struct Introduction {
  struct Process {
    Peer peer;
    Credentials credentials;

    void fields(auto& visit) { visit(peer, credentials); }
  };

  std::vector<Process> processes;  ///< The sender, and all who share an open group with it.
  std::string invitation;          ///< To the world, if that is open and takes newcomers.

  void fields(auto& visit) { visit(processes, invitation); }
};

struct StatusReport {
  struct Group {
    GroupId id = 0;
    std::string name;
    std::vector<ProcessId> members;
    std::optional<Notes> notes;  ///< Empty if the group was too busy to say.

    void fields(auto& visit) { visit(id, name, members, notes); }
  };

  std::int64_t now_ns = 0;
  std::vector<Wait> waits;
  std::vector<Group> groups;
  int waiting_share = 0;  ///< In thousandths.

  void fields(auto& visit) { visit(now_ns, waits, groups, waiting_share); }
};

/// Answers `hocket status`. Lives on the event loop's thread.
class StatusDesk {
 public:
  /// A report that its groups are still adding to, each from whichever thread works in it.
  class Draft {
   public:
    explicit Draft(StatusReport report) : report_(std::move(report)) {}

    void add(std::size_t group, Notes notes);
    [[nodiscard]] bool is_complete();
    [[nodiscard]] std::string encoded();

   private:
    std::mutex mutex_;
    StatusReport report_;
    std::size_t added_ = 0;
  };

  struct Handlers {
    std::function<Introduction()> introduce;
    /// Leads to `begin_report`.
    std::function<void(std::shared_ptr<Connection>)> report;
  };

  StatusDesk(EventLoop& loop, const Peer& self, Handlers handlers);

  /// Sends the report once it is complete, or in a moment as it is.
  std::shared_ptr<Draft> begin_report(std::shared_ptr<Connection> connection, StatusReport report);

 private:
  void on_call(std::shared_ptr<Connection> connection);
  /// Until the caller hangs up, or asks a question if it `may_ask`.
  void keep(std::shared_ptr<Connection> connection, bool may_ask);

  EventLoop& loop_;
  Handlers handlers_;
  std::optional<Acceptor> door_;
  std::list<std::shared_ptr<Connection>> callers_;
};

}  // namespace hocket::detail
