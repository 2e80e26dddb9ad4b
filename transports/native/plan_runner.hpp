#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "algorithms/plan.hpp"
#include "call/call.hpp"
#include "engine/data_channel.hpp"
#include "kernels/adaptive_copy.hpp"
#include "native/link.hpp"
#include "native/pacer.hpp"

namespace hocket::detail {

/// Carries out one plan at a time over links, without ever blocking. No payload is used before its
/// envelope has matched the call.
class PlanRunner {
 public:
  /// A message that belongs to some other call. The run stalls on it for good.
  struct Misfit {
    int peer;
    Envelope expected;
    Envelope found;
  };

  /// `links` is by rank, and an entry is null until that peer is connected.
  explicit PlanRunner(std::span<Link* const> links, Crew& crew = Crew::none())
      : links_(links), crew_(crew) {}

  /// The plan and the call must outlive the run.
  void start(const Plan& plan, const Call& call, ReduceKernel kernel);
  /// Takes the first steps of a plan of one round as done, and `readers` of the next send too.
  void skip(std::size_t sends, std::size_t readers, std::size_t receives);
  Progress advance();
  /// Between runs: a value for `Outgoing::publication` that no other payload has had or will.
  std::uint64_t take_publication() { return publication_++; }

  [[nodiscard]] const std::optional<Misfit>& misfit() const { return misfit_; }
  [[nodiscard]] std::vector<int> awaited() const;
  /// The buffer that holds `byte`, if the next send or receive is of that one.
  [[nodiscard]] std::span<const std::byte> part_around(const std::byte* byte) const;
  [[nodiscard]] const Pacer& pacer() const { return pacer_; }
  /// Whether a short plan lacks nothing but messages from ranks that run elsewhere.
  [[nodiscard]] bool waits_only_for_other_cores() const;

 private:
  /// The next step of a list. Positions compare in the order in which steps are taken.
  struct Cursor {
    std::size_t round = 0;
    std::size_t index = 0;

    friend auto operator<=>(const Cursor&, const Cursor&) = default;
  };

  template <class Steps>
  void skip_idle(Cursor& cursor, const Steps& steps) const;
  [[nodiscard]] std::uint64_t position_of(Cursor send) const {
    return (send.round * plan_->sends.size()) + send.index;
  }
  bool is_in_pace();
  bool try_send();
  bool try_receive();
  bool try_copy(const ReceiveStep& step, std::size_t chunk);
  bool try_reduce(const ReceiveStep& step, std::size_t chunk);
  [[nodiscard]] bool may_overwrite(const ReceiveStep& step) const;
  /// The link, if the message that is next on it is the expected one.
  Link* link_with_message(const Source& source, const Slice& slice, std::size_t count);
  [[nodiscard]] Envelope envelope_for(const Slice& slice, std::size_t count, bool partial) const;
  [[nodiscard]] std::byte* address_of(const Place& place, const Slice& slice, std::size_t chunk);
  [[nodiscard]] bool borrows(int peer) const;

  std::span<Link* const> links_;
  Crew& crew_;
  AdaptiveCopy fill_output_ = AdaptiveCopy::to_cache(crew_);
  AdaptiveCopy fill_large_output_ = AdaptiveCopy::to_memory(crew_);
  const Plan* plan_ = nullptr;
  const Call* call_ = nullptr;
  ReduceKernel kernel_;
  Envelope envelope_;  ///< What all the messages of the run have in common.
  std::size_t element_bytes_ = 0;
  std::size_t partial_bytes_ = 0;
  Cursor sending_;
  Cursor receiving_;
  std::size_t readers_served_ = 0;  ///< Of the present send step.
  std::uint64_t publication_ = 1;
  std::optional<Misfit> misfit_;
  std::vector<std::byte> scratch_;
  Pacer pacer_;
};

}  // namespace hocket::detail
