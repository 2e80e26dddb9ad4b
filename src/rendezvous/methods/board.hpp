#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rendezvous/participant.hpp"

namespace hocket::detail::meeting {

/// A collective exchange of short printable texts, which is what MPI launchers offer.
class Board {
 public:
  virtual ~Board() = default;

  /// Posts this rank's text, unless empty, and waits until every rank has made the same call.
  virtual void share(const std::string& text) = 0;
  /// What `rank` posted in the last `share`.
  virtual std::string read(int rank) = 0;
};

using BoardOpener = std::function<std::unique_ptr<Board>()>;

/// PMI-1, on the socket that the launcher left open.
std::unique_ptr<Board> open_pmi(const Participant& self, int fd);

/// Throws `unsupported` if this build or this machine has no PMIx.
std::unique_ptr<Board> open_pmix(const Participant& self);

/// Throws the timeout of a barrier in which the launcher does not tell who is missing.
[[noreturn]] void fail_in_barrier(const Participant& self);

/// The value of `name` in a PMI-1 line of `name=value` fields.
std::optional<std::string_view> pmi_field(std::string_view line, std::string_view name);

}  // namespace hocket::detail::meeting
