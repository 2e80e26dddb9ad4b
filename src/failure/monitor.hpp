#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <span>

#include "failure/bulletin.hpp"
#include "failure/confirmer.hpp"
#include "failure/stall.hpp"

namespace hocket::detail {

/// Decides when a group has failed, and why. It only listens and answers: the engine reports to it
/// and acts on its verdict. Not thread-safe.
///
/// The first cause that a rank finds or hears of is its cause for good, and it passes that on at
/// once. Acting on it may wait a moment, so that calls that are unaffected can finish.
class Monitor {
 public:
  Monitor(const Members& members, Duration timeout);

  [[nodiscard]] Bulletin& bulletin() { return bulletin_; }
  [[nodiscard]] Confirmer& confirmer() { return confirmer_; }
  [[nodiscard]] Duration timeout() const { return timeout_; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  // What this rank does.
  void enter(Call& call);
  void enter(const Transfer& transfer);
  void complete_through(std::uint64_t sequence);
  /// Takes back what reviews have told other processes that this one waits for.
  void end_waits() {
    if (has_published_waits_) [[unlikely]] {
      publish_waits({}, {});
    }
  }
  /// Says farewell. Nothing may be called after this.
  void leave();

  // What this rank finds.
  /// Fails the group at once, unless it has a cause already.
  void fail(const Error& error);
  /// Fails the group as soon as the other side's last calls are in. May be repeated.
  void suspect(const Disagreement& disagreement);
  /// Fails the group once it is clear that `peer` lives on, so that the link itself is at fault.
  /// Must be repeated.
  void suspect_link(int peer, std::string_view reason);
  /// The same, for a break that no call may be waiting on. It repeats itself.
  void hear_of_break(int peer, const std::string& reason);
  /// Call every so often while waiting.
  void review(std::span<const Stall> stalls, TimePoint now);
  /// When the stalls of the last review next need one, if no news comes first.
  [[nodiscard]] TimePoint next_milestone() const { return next_milestone_; }

  // What the others say.
  void hear(int peer, Notes notes);
  void hear(int peer, Departure departure);
  void hear_of_setback(int peer, int error);
  void hear_of_silence(int peer);

  // For any thread: word that a failure is coming, which does not wait for the engine to read it.
  void note_omen() { has_omen_ = true; }
  bool take_omen() { return has_omen_.exchange(false); }

  [[nodiscard]] bool has_cause() const { return bulletin_.cause.has_value(); }
  /// Whether no rank is known to have failed or left, so that entering a call cannot fail it.
  [[nodiscard]] bool is_calm() const { return !has_cause() && !earliest_leaver_; }
  /// The error, once it is time to act on it. `stalled_since` is that of the present collective.
  [[nodiscard]] std::optional<Error> verdict(TimePoint now,
                                             std::optional<TimePoint> stalled_since) const;

 private:
  void adopt(Cause cause);
  void adopt(const Error& error, std::optional<std::uint64_t> intact_through);
  void compare_with(int peer, const Notes& notes);
  void check_last_collective_has_everyone();
  void publish_waits(std::span<const Stall> stalls, TimePoint now);
  [[nodiscard]] TimePoint milestone_of(const Stall& stall, TimePoint now) const;
  void check_peers_remain(const Stall& stall, TimePoint now);
  void compare_notes(const Stall& stall, TimePoint now);
  void check_timeout(const Stall& stall, TimePoint now);
  [[nodiscard]] bool has_arrived(int peer, const Stall& stall, TimePoint heard_since) const;
  [[nodiscard]] std::vector<int> blockers_of(const Stall& stall, TimePoint now) const;

  Bulletin bulletin_;
  Confirmer confirmer_{bulletin_};
  Duration timeout_;

  struct Leaver {
    int rank;
    std::uint64_t completed;
  };
  std::optional<Leaver> earliest_leaver_;
  std::optional<Disagreement> suspicion_;
  TimePoint suspected_at_;
  struct Break {
    TimePoint at;
    std::string reason;
  };
  std::map<int, Break> broken_links_;
  TimePoint next_milestone_;
  TimePoint warned_at_;
  TimePoint roll_called_at_;
  bool has_published_waits_ = false;

  TimePoint cause_known_at_;
  std::uint64_t entered_when_known_ = 0;
  bool act_at_once_ = false;
  std::atomic<bool> has_omen_{false};
};

}  // namespace hocket::detail
