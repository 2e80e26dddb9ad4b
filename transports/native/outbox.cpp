#include "native/outbox.hpp"

#include <algorithm>
#include <utility>

namespace hocket::detail {

bool Outbox::send_piece(Link& link, Parcel& parcel) {
  parcel.envelope.length = static_cast<std::uint32_t>(std::min(parcel.left, parcel.piece));
  if (!link.send({parcel.envelope, parcel.data})) {
    // Other peers may be holding the room for long pieces, and need never give it back.
    parcel.envelope.length = std::min<std::size_t>(parcel.envelope.length, link.assured_length());
    if (parcel.envelope.length == 0 || !link.send({parcel.envelope, parcel.data})) {
      return false;
    }
  }
  parcel.data += parcel.envelope.length;
  parcel.left -= parcel.envelope.length;
  return true;
}

void Outbox::add_signal(Purpose purpose, const Signature& signature, std::uint32_t id) {
  parcels_.push_back({{.signature = signature, .sequence = id, .purpose = purpose}});
}

void Outbox::add_eager(Link* link, const Transfer& send, std::size_t piece) {
  Parcel parcel{
      {.signature = send.signature, .purpose = Purpose::eager}, send.data, send.bytes(), piece};
  while (link != nullptr && parcels_.empty() && send_piece(*link, parcel)) {
    if (parcel.left == 0) {
      return;
    }
  }
  parcel.copy = std::vector(parcel.data, parcel.data + parcel.left);
  parcel.data = parcel.copy.data();
  parcels_.push_back(std::move(parcel));
  ++eager_count_;
}

void Outbox::add_stream(Transfer& send, std::uint32_t id, std::size_t piece) {
  parcels_.push_back({{.signature = send.signature, .sequence = id, .purpose = Purpose::fragment},
                      send.data,
                      send.bytes(),
                      piece,
                      &send});
}

bool Outbox::pump(Link& link, std::vector<Transfer*>& finished) {
  constexpr int pieces_per_burst = 4;
  int pieces = 0;
  for (; pieces < pieces_per_burst && !parcels_.empty() && send_piece(link, parcels_.front());
       ++pieces) {
    Parcel& parcel = parcels_.front();
    if (parcel.stream != nullptr) {
      parcel.stream->moved = true;
    }
    if (parcel.left == 0) {
      if (parcel.stream != nullptr) {
        finished.push_back(parcel.stream);
      }
      eager_count_ -= parcel.envelope.purpose == Purpose::eager ? 1 : 0;
      parcels_.pop_front();
    } else if (parcel.stream != nullptr && parcels_.size() > 1) {
      // A long stream must not hold up what is behind it, least of all a grant for the other way.
      parcels_.push_back(std::move(parcel));
      parcels_.pop_front();
    }
  }
  return pieces > 0;
}

}  // namespace hocket::detail
