#include "native/rdma/rdma_sender.hpp"

#include <algorithm>
#include <utility>

namespace hocket::detail {

bool RdmaSender::add(const Outgoing& message) {
  const ByteSpan payload(message.payload, message.envelope.length);
  const bool is_loan = payload.size() > ParcelHeader::longest_copy && fabric_.endpoint().can_read();
  Parcel parcel{{.kind = is_loan ? ParcelHeader::Kind::loan : ParcelHeader::Kind::copy,
                 .envelope = message.envelope}};
  if (spent_ >= peer_.credit + rdma_link_credit ||
      (is_loan && pins_ != nullptr && pins_->loans >= Pins::most_loans)) {
    return false;
  }
  spent_ += parcel.header.cost();
  has_just_lent_ = is_loan;
  if (!is_loan) {
    keep_copy(parcel.header, payload);
    return true;
  }
  parcel.ordinal = ++loans_;
  parcel.lent = payload;
  if (pins_ != nullptr) {
    ++pins_->loans;
    parcel.registration = pins_->cover(fabric_.endpoint(), payload, FI_REMOTE_READ);
  }
  keep(std::move(parcel));
  return true;
}

void RdmaSender::keep_copy(ParcelHeader header, ByteSpan payload) {
  const std::size_t room = fabric_.endpoint().longest_message() - sizeof header;
  for (; header.kind == ParcelHeader::Kind::copy || !payload.empty();
       header.kind = ParcelHeader::Kind::sequel) {
    const ByteSpan piece = payload.first(std::min(room, payload.size()));
    keep({header, {piece.begin(), piece.end()}});
    payload = payload.subspan(piece.size());
  }
}

void RdmaSender::keep(Parcel parcel) {
  parcel.header.number = ++last_number_;
  parcels_.push_back(std::move(parcel));
}

void RdmaSender::expose(Parcel& loan) {
  if (!loan.registration && !loan.stage) {
    loan.registration = fabric_.endpoint().try_to_register(loan.lent, FI_REMOTE_READ);
  }
  if (!loan.registration) {  // Verbs refuses mapped files, for one.
    if (!loan.stage) {
      loan.stage = fabric_.take_stage();
      std::ranges::copy(loan.lent, loan.stage->bytes.begin());
      loan.lent = ByteSpan(loan.stage->bytes).first(loan.lent.size());
    }
    loan.registration = fabric_.registration_of(*loan.stage);
  }
  loan.header.place = loan.registration->place_of(loan.lent.data());
  loan.header.generation = fabric_.generation();
}

bool RdmaSender::is_settled(const Parcel& parcel) const {
  return parcel.header.number <= peer_.received && parcel.ordinal <= peer_.loans;
}

bool RdmaSender::flush(const std::function<bool(ParcelHeader, ByteSpan)>& transmit) {
  for (; next_due_ < parcels_.size(); ++next_due_) {
    Parcel& parcel = parcels_[next_due_];
    if (is_settled(parcel)) {
      continue;
    }
    if (parcel.header.kind == ParcelHeader::Kind::loan) {
      expose(parcel);
    }
    if (!transmit(parcel.header, parcel.copy)) {
      return false;
    }
  }
  return true;
}

bool RdmaSender::hear(const Headway& headway) {
  const Headway before = std::exchange(
      peer_, {std::max(peer_.received, headway.received), std::max(peer_.credit, headway.credit),
              std::max(peer_.loans, headway.loans)});
  if (pins_ != nullptr) {
    pins_->loans -= static_cast<int>(peer_.loans - before.loans);
  }
  for (; !parcels_.empty() && is_settled(parcels_.front()); parcels_.pop_front()) {
    next_due_ -= next_due_ > 0 ? 1 : 0;
  }
  return peer_.received > before.received;
}

void RdmaSender::drop_registrations() {
  for (Parcel& parcel : parcels_) {
    parcel.registration.reset();
  }
}

}  // namespace hocket::detail
