#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/clock.hpp"
#include "mesh/messages.hpp"

namespace hocket::detail {

/// Finds out how many flows a rank's links need, which is several where each is capped.
///
/// While they have a backlog, they are timed as they are, on twice the flows, and as they were, so
/// that a passing disturbance is not taken for a cap. That goes on for as long as it pays, and is
/// then tried again ever more rarely.
class FlowTrial {
 public:
  /// Of a link, as a message is about to go on it.
  struct Reading {
    TimePoint now;
    std::uint32_t call = 0;
    std::size_t length = 0;
    std::size_t backlog = 0;          ///< Bytes not yet acknowledged.
    std::int64_t backlog_growth = 0;  ///< Since that link's last reading.
    std::size_t at_port = 0;
    Duration round_trip{};
  };

  [[nodiscard]] bool is_running() const {
    return proven_ < Stream::most_flows && sent_ > resumes_at_;
  }
  /// How many to use now.
  [[nodiscard]] std::uint8_t flows() const {
    return phase_ == Phase::doubled ? 2 * proven_ : proven_;
  }
  [[nodiscard]] std::uint8_t proven() const { return proven_; }

  void count_sent(std::size_t length) { sent_ += length; }
  /// For each message while it is running.
  void note(const Reading& reading);
  /// Takes another rank's word.
  void adopt(std::uint8_t flows);

 private:
  enum class Phase : std::uint8_t { before, doubled, after };

  struct Timing {
    double rate = 0;
    bool has_queued = false;
  };

  void judge(double rate);
  void try_more();
  void begin(Phase phase);
  void rest();

  Phase phase_ = Phase::before;
  std::uint8_t proven_ = 1;
  std::uint64_t sent_ = 0;
  std::uint64_t resumes_at_ = 256 << 10;
  std::optional<Reading> last_;
  Duration busy_{};
  Duration timed_{};
  std::int64_t delivered_ = 0;
  int idleness_ = 0;  ///< Rises with each message that finds no backlog, and falls with the others.
  int queueing_ = 0;  ///< Messages that found a queue at the port, less those that did not.
  bool queues_on_one_ = false;
  Timing best_;
};

}  // namespace hocket::detail
