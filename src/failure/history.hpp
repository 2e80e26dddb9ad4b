#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "call/call.hpp"
#include "mesh/messages.hpp"

namespace hocket::detail {

/// Numbers this rank's calls in a group and remembers the last of them.
///
/// A collective's digest covers every collective before it, so two ranks whose digests match have
/// agreed all along, even on calls in which they exchanged nothing.
class History {
 public:
  /// Gives `call` its sequence number and digest.
  void enter(Call& call);
  void enter_refused(Verb verb);
  void note(const Transfer& transfer) {
    transfers_[transfer_count_++ % transfers_.size()] = {entered_, transfer.signature,
                                                         transfer.peer};
  }
  /// Remembers a call that is stuck, however many are queued behind it.
  void pin(const Call& call) { pinned_ = {call.sequence, call.digest, call.signature, call.dims}; }
  void complete_through(std::uint64_t sequence) { completed_ = sequence; }

  [[nodiscard]] std::uint64_t entered() const { return entered_; }
  [[nodiscard]] std::uint64_t completed() const { return completed_; }
  /// The last collective that was not refused. Its sequence is zero if there is none.
  [[nodiscard]] const Record& last_run() const { return last_run_; }

  [[nodiscard]] std::vector<Record> recent() const;
  /// Null if that collective is forgotten or has not been entered.
  [[nodiscard]] const Record* find(std::uint64_t sequence) const;
  /// The earliest pair of records, ours and theirs, whose digests differ.
  [[nodiscard]] std::optional<std::pair<Record, Record>> first_difference(
      const std::vector<Record>& theirs) const;
  /// The last few calls of any kind, oldest first.
  [[nodiscard]] std::string describe_last_calls() const;

 private:
  struct TransferRecord {
    std::uint64_t after = 0;  ///< The collective that it followed.
    Signature signature;
    int peer = 0;
  };
  static constexpr std::size_t calls_shown = 4;

  void append(const Signature& signature, std::uint64_t digest, const Dims& dims = {});

  std::uint64_t entered_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t digest_ = 0;
  Record last_run_;
  Record pinned_;
  std::array<Record, 64> collectives_{};
  std::array<TransferRecord, calls_shown> transfers_{};
  std::uint64_t transfer_count_ = 0;
};

}  // namespace hocket::detail
