#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "failure/bulletin.hpp"

namespace hocket::detail {

/// Agrees with the other survivors of a failed group on who is left, and on who joins them.
///
/// Each rank follows the lowest rank that it has not given up on, and never goes back. A rank that
/// follows itself decides, once every other has followed it, ended or stayed silent too long. If a
/// leader dies after telling only some, the next one hears that decision from them and adopts it.
///
/// Silence may be a partition, so a decision that drops silent ranks needs a majority of the ranks
/// that may be alive. At most one side can have it.
class SurvivorVote {
 public:
  struct Terms {
    std::vector<Peer> newcomers{};  ///< They become part of the decision if this rank makes it.
    std::vector<int> excluded{};    ///< Ranks that count as ended, whatever they do.
    /// Silent ones that earlier votes left out, for want of proof that this group was all that came
    /// of those. They weigh against it too.
    std::size_t unproved = 0;
  };

  SurvivorVote(Bulletin& bulletin, Duration timeout, Terms terms);

  /// Call until it gives the decision, which a later vote gives again. Throws `timeout` if this
  /// rank is left out or is in a minority.
  std::optional<Decision> advance(TimePoint now);

 private:
  [[nodiscard]] bool is_gone(int peer) const;
  [[nodiscard]] bool may_yet_come(int peer, TimePoint now);
  void follow(int leader, TimePoint now);
  std::optional<Decision> lead(TimePoint now);
  Decision settle_on(Decision decision);

  Bulletin& bulletin_;
  Duration timeout_;
  Terms terms_;
  TimePoint started_ = Clock::now();
  std::unordered_map<int, TimePoint> first_asked_at_;
  bool has_met_silence_ = false;
};

}  // namespace hocket::detail
