#include "native/rdma/rdma_receiver.hpp"

namespace hocket::detail {

void RdmaReceiver::add(const ParcelHeader& header, ByteSpan payload) {
  if (const auto known = arrived_.find(header.number); known != arrived_.end()) {
    if (ParcelHeader& first = known->second.header; header.generation > first.generation) {
      first.generation = header.generation;
      first.place = header.place;
    }
    return;
  }
  if (header.number <= headway_.received) {
    return;
  }
  auto each =
      arrived_.emplace(header.number, Arrived{header, {payload.begin(), payload.end()}}).first;
  while (each != arrived_.end() && each->first == headway_.received + 1) {
    ++headway_.received;
    const ParcelHeader::Kind kind = each->second.header.kind;
    if (kind == ParcelHeader::Kind::sequel && each != arrived_.begin()) {
      std::vector<std::byte>& start = std::prev(each)->second.copy;
      start.insert(start.end(), each->second.copy.begin(), each->second.copy.end());
    }
    const bool is_message = kind == ParcelHeader::Kind::copy || kind == ParcelHeader::Kind::loan;
    each = is_message ? std::next(each) : arrived_.erase(each);
  }
}

const ParcelHeader* RdmaReceiver::next() const {
  if (arrived_.empty() || arrived_.begin()->first > headway_.received) {
    return nullptr;
  }
  const auto& [header, copy] = arrived_.begin()->second;
  return header.kind == ParcelHeader::Kind::loan || copy.size() == header.envelope.length ? &header
                                                                                          : nullptr;
}

const std::byte* RdmaReceiver::payload() const {
  static constexpr std::byte nothing{};
  const ParcelHeader* header = next();
  if (header == nullptr || header->kind == ParcelHeader::Kind::loan) {
    return is_read_ ? target_ : nullptr;
  }
  return header->envelope.length > 0 ? arrived_.begin()->second.copy.data() : &nothing;
}

bool RdmaReceiver::start_reading(fi_addr_t peer, std::byte* destination,
                                 const std::shared_ptr<Tally>& tally) {
  Endpoint& endpoint = fabric_.endpoint();
  const ParcelHeader& loan = *next();
  if (!registration_ && !stage_ && destination != nullptr) {
    const ByteSpan room(target_ = destination, loan.envelope.length);
    registration_ = pins_ != nullptr ? pins_->cover(endpoint, room, FI_READ)
                                     : endpoint.try_to_register(room, FI_READ);
  }
  if (!registration_) {
    if (!stage_) {
      stage_ = fabric_.take_stage();
    }
    target_ = stage_->bytes.data();
    registration_ = fabric_.registration_of(*stage_);
  }
  return endpoint.read(peer, loan.place, {target_, loan.envelope.length}, *registration_, tally);
}

void RdmaReceiver::finish_reading() {
  registration_.reset();
  is_read_ = true;
  ++headway_.loans;
}

void RdmaReceiver::move_on() {
  headway_.credit += next()->cost();
  arrived_.erase(arrived_.begin());
  is_read_ = false;
  stage_.reset();
}

}  // namespace hocket::detail
