#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "mesh/joining/notices.hpp"
#include "net/visit.hpp"
#include "rendezvous/participant.hpp"

// A newcomer's side of what notices.hpp describes.

namespace hocket::detail::meeting {

/// Why an address did not lead into the job.
struct Setback {
  enum class Kind {
    passing,
    absent,     ///< Nobody is there.
    other_job,  ///< Or another release.
    locked,     ///< It is the right place, but the keys differ.
  };

  Kind kind = Kind::passing;
  std::string reason;
};

/// With a new id, and with a claim if it is `to_meeting`.
Application application_of(const Participant& self, bool to_meeting);

Answer listen_and_answer(const Participant& self, Peer& own, const std::optional<Ip>& outward,
                         Listeners& listeners);

Admission admitted_by(Notice admission, const Peer& own, Listeners listeners, std::string secret);

/// Where a newcomer has got in.
struct Sponsor {
  EventLoop& loop;
  Visit& visit;
  SocketAddress address;
  std::optional<GroupId> lineage;  ///< Of a running job.
};

/// Applies, and waits to be admitted. Throws unless it is worth trying elsewhere or again.
std::optional<Admission> apply(const Participant& self, const Sponsor& sponsor, Setback& setback);

/// Throws if the visit has ended because bytes were altered.
void check_unaltered(Visit& visit, std::string_view whom);

std::string describe_versions(std::string_view other, std::uint32_t its_version,
                              std::string_view self = "this process");

}  // namespace hocket::detail::meeting
