#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/errors.hpp"
#include "rendezvous/protocol/participant.hpp"

namespace hocket::detail::meeting {

/// How long a rank 0 whose place seems taken tries again, or to tell the one that holds it.
inline constexpr std::chrono::seconds wait_for_own_place{1};

/// Where the leader waits for its guests.
struct Door {
  Descriptor listener;
  std::string fresh_secret{};
};

/// Where a guest should knock.
struct Directions {
  std::vector<SocketAddress> addresses{};
  std::string fresh_secret{};
  /// Whether they may lead to another job's door. If not, a wrong key there ends `init()`.
  bool doubtful = false;
  std::string problem{};  ///< Why there are no addresses yet.
};

/// How ranks find the leader: the only part of start-up that differs between launchers and init
/// methods. Until a process is in the meeting, it calls `open` and then `find`, again and again.
class RendezvousMethod {
 public:
  virtual ~RendezvousMethod() = default;

  /// If this process is to lead, starts to listen and tells the others where.
  virtual std::optional<Door> open() = 0;
  /// May wait, but not past `until`.
  virtual Directions find(TimePoint until) = 0;
  /// Called on the leader every so often while guests are missing.
  virtual void remind() {}
  /// Lines for the leader to add when guests are missing, if the method may be why.
  [[nodiscard]] virtual std::string caveat() const { return {}; }
  /// Called once on the leader, before any rank can return from a successful `init()`.
  virtual void close() {}
};

/// Runs the caller's own code, and turns whatever it throws into an Error.
template <class Call>
auto call_back(std::string_view name, const Call& call) {
  try {
    return call();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorCode::rendezvous, "{} failed: {}", name, error.what());
  }
}

/// The leader's side of the meeting.
Roster lead(const Participant& self, RendezvousMethod& method, Door door);

/// Leads or joins the meeting by `method`, which `place` describes for messages.
Roster attend(const Participant& self, RendezvousMethod& method, const std::string& place);

}  // namespace hocket::detail::meeting
