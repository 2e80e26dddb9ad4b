#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/errors.hpp"
#include "mesh/charter.hpp"

// The one way into a job. A newcomer applies to one member, its sponsor, and waits on that
// connection. In `init()` the sponsor is rank 0, a world of one that grows once all have applied.
//
//     newcomer -> Handshake, Application
//     sponsor  -> `wait`
//     sponsor  -> `call`, in grow() or once all have come
//     newcomer -> Answer that accepts, with its addresses
//     sponsor  -> `admit`, once every member has agreed
//
// A newcomer to a running job listens from the start, so that it can be tried, and keeps sending
// Answers, each of which gets a `wait`. If the connection ends first, it cannot know whether it was
// counted. So it closes its listeners, which makes it a rank that has ended, and applies again
// under a new id. In a meeting ranks listen only when called, since only then is it known whether
// loopback will do, and a connection that ends fails the meeting.

namespace hocket::detail {

inline constexpr std::chrono::milliseconds between_answers{250};

struct Answer {
  std::optional<Peer> accepts{};
  std::string problem{};  ///< Why it cannot listen.

  void fields(auto& visit) { visit(accepts, problem); }
};

struct Notice {
  enum class Kind : std::uint8_t {
    wait,
    call,
    admit,
    postpone,  ///< It was called in vain, and should apply again.
    redirect,  ///< This member is no longer in the job.
    refuse,    ///< No member would take it.
  };

  Kind kind = Kind::wait;
  Cause refusal{};
  /// In a call to a meeting on several hosts: where the others reach the sponsor's.
  std::optional<meeting::Ip> outward{};
  // Of an admission.
  GroupId group = Lineage::world;
  Lineage lineage{};
  std::vector<Peer> members{};
  Key salt{};
  bool needs_secret = false;

  void fields(auto& visit) {
    visit(kind, refusal, outward, group, lineage, members, salt, needs_secret);
  }

  static Notice refusing(const Error& error) {
    return {Kind::refuse, {error.code(), error.what(), error.ranks()}};
  }
  static Notice refusing(const std::string& reason) {
    return refusing(make_error(ErrorCode::rendezvous, "cannot join the job: " + reason));
  }
};

/// What a process knows once it is in.
struct Admission {
  Roster roster;
  GroupId group = Lineage::world;
  Lineage lineage{};
};

}  // namespace hocket::detail
