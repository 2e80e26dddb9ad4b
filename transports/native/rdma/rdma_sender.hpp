#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "native/rdma/parcel.hpp"
#include "native/rdma/pins.hpp"

namespace hocket::detail {

/// The sending half of an RdmaLink. It keeps each parcel until the peer has it, and each loan until
/// the peer has read it, so all that is lost can be sent again.
class RdmaSender {
 public:
  /// `pins` is null for tagged messages.
  RdmaSender(Fabric& fabric, Pins* pins) : fabric_(fabric), pins_(pins) {}

  /// False if there is no room for it yet.
  bool add(const Outgoing& message);
  void add_receipt() { keep({}); }

  /// Offers `transmit` each parcel that is due, and says whether it took all.
  bool flush(const std::function<bool(ParcelHeader, ByteSpan)>& transmit);
  /// Says whether that is news.
  bool hear(const Headway& headway);
  /// Makes all due again that the peer may lack, and the loans, whose places may have changed.
  void rewind() { next_due_ = 0; }
  void drop_registrations();

  [[nodiscard]] bool has_loans() const { return peer_.loans < loans_; }
  /// Whether the last message was a loan.
  [[nodiscard]] bool has_just_lent() const { return has_just_lent_; }
  [[nodiscard]] std::uint64_t acknowledged() const { return peer_.received; }
  [[nodiscard]] bool has_unacknowledged() const { return peer_.received < last_number_; }

 private:
  struct Parcel {
    ParcelHeader header;
    std::vector<std::byte> copy;
    // Of a loan.
    std::uint64_t ordinal = 0;
    ByteSpan lent;
    Fabric::StageLease stage;
    std::shared_ptr<Registration> registration;
  };

  void keep(Parcel parcel);
  void keep_copy(ParcelHeader header, ByteSpan payload);
  void expose(Parcel& loan);
  [[nodiscard]] bool is_settled(const Parcel& parcel) const;

  Fabric& fabric_;
  Pins* pins_;
  std::deque<Parcel> parcels_;
  std::size_t next_due_ = 0;  ///< An index of those.
  std::uint64_t last_number_ = 0;
  std::uint64_t spent_ = 0;
  std::uint64_t loans_ = 0;
  bool has_just_lent_ = false;
  Headway peer_;
};

}  // namespace hocket::detail
