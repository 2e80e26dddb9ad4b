#pragma once

#include <map>
#include <memory>
#include <vector>

#include "native/rdma/parcel.hpp"
#include "native/rdma/pins.hpp"

namespace hocket::detail {

/// The receiving half of an RdmaLink. It puts parcels in order, and reads what they lend.
class RdmaReceiver {
 public:
  /// `pins` is null for tagged messages.
  RdmaReceiver(Fabric& fabric, Pins* pins) : fabric_(fabric), pins_(pins) {}

  /// It may be early, or a repetition.
  void add(const ParcelHeader& header, ByteSpan payload);
  [[nodiscard]] const Headway& headway() const { return headway_; }

  /// The next message, or null.
  [[nodiscard]] const ParcelHeader* next() const;
  /// Where its whole payload lies, or null.
  [[nodiscard]] const std::byte* payload() const;
  /// Starts to read it to `destination`, or to a stage if that is null or cannot be registered.
  /// False if this must be tried again.
  bool start_reading(fi_addr_t peer, std::byte* destination, const std::shared_ptr<Tally>& tally);
  /// That read has completed.
  void finish_reading();
  void move_on();
  void drop_registration() { registration_.reset(); }

 private:
  struct Arrived {
    ParcelHeader header;
    std::vector<std::byte> copy;
  };

  Fabric& fabric_;
  Pins* pins_;
  std::map<std::uint64_t, Arrived> arrived_;  ///< By number.
  Headway headway_;

  // Of the next message, if it is a loan.
  std::byte* target_ = nullptr;
  bool is_read_ = false;
  Fabric::StageLease stage_;
  std::shared_ptr<Registration> registration_;
};

}  // namespace hocket::detail
