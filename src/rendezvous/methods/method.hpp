#pragma once

#include <optional>
#include <string>

#include "base/errors.hpp"
#include "rendezvous/door.hpp"

namespace hocket::detail::meeting {

/// How long a rank 0 whose place seems taken tries again, or to tell the one that holds it.
inline constexpr std::chrono::seconds wait_for_own_place{1};

/// Where a process should knock.
struct Directions {
  std::optional<Invitation> invitation{};
  /// Whether it may be an old one, a stranger's, or lead to another job's door as well.
  bool doubtful = false;
  std::string problem{};  ///< Why there is none yet.
};

/// How rank 0's invitation is delivered: the only part of start-up that differs between launchers
/// and init methods. Until a process is in, it calls `open` and then `find`, again and again.
class RendezvousMethod {
 public:
  virtual ~RendezvousMethod() = default;

  /// If this process is to lead, starts to listen and tells the others where.
  virtual std::optional<Door> open() { return std::nullopt; }
  /// May wait, but not past `until`.
  virtual Directions find(TimePoint until) = 0;
  /// The door is on another host's loopback, so this process asks for a wider one if it can.
  virtual void ask_from_afar(const Invitation& /*invitation*/) {}
  /// Whether a refusal from there is rank 0's word, though the directions were doubtful.
  virtual bool vouches_for(const Ip& /*door*/) { return true; }

  /// Called on the leader every so often while guests are missing. True if it should close its
  /// door and `open` a wider one.
  virtual bool remind() { return false; }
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

}  // namespace hocket::detail::meeting
