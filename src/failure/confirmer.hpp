#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "failure/bulletin.hpp"

namespace hocket::detail {

/// Before a rank leaves, finds out whether everyone completed the same collectives as it did. A
/// rooted collective does not prove that, and no later one would.
///
/// This is a dissemination barrier over the control connections to the neighbours. Ranks take part
/// from their network thread, so they need not be closing themselves.
class Confirmer {
 public:
  explicit Confirmer(Bulletin& bulletin) : bulletin_(bulletin) {}

  /// Starts confirming this rank's last collective, if that is needed.
  void begin();
  /// The rank whose word is missing, or none if there is nothing left to confirm.
  [[nodiscard]] std::optional<int> awaited() const;

  void hear(const Confirmation& confirmation);
  [[nodiscard]] bool has_work() const { return !polls_.empty(); }
  /// Call when this rank completes a collective or another leaves.
  void advance();

 private:
  struct Poll {
    std::map<int, std::uint64_t> digests_heard;  ///< By round.
    int rounds_sent = 0;
    int rounds_done = 0;
  };

  [[nodiscard]] int partner(int round, int direction) const;
  [[nodiscard]] bool advance(std::uint64_t sequence, Poll& poll);

  Bulletin& bulletin_;
  std::map<std::uint64_t, Poll> polls_;  ///< Unfinished ones, by sequence number.
  std::uint64_t confirmed_through_ = 0;
  std::uint64_t wanted_ = 0;
};

}  // namespace hocket::detail
