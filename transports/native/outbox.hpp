#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "call/call.hpp"
#include "native/link.hpp"

namespace hocket::detail {

/// What waits to go to one peer over its link for tagged messages.
class Outbox {
 public:
  /// A message without payload.
  void add_signal(Purpose purpose, const Signature& signature, std::uint32_t id);
  /// Sends what the link takes at once and keeps a copy of the rest, so `send` is finished.
  void add_eager(Link* link, const Transfer& send, std::size_t piece);
  /// Sends from the caller's memory.
  void add_stream(Transfer& send, std::uint32_t id, std::size_t piece);

  /// Says whether anything went out.
  bool pump(Link& link, std::vector<Transfer*>& finished);

  [[nodiscard]] bool empty() const { return parcels_.empty(); }
  [[nodiscard]] bool holds_eager() const { return eager_count_ > 0; }

 private:
  struct Parcel {
    Envelope envelope;
    const std::byte* data = nullptr;
    std::size_t left = 0;
    std::size_t piece = 0;
    Transfer* stream = nullptr;
    std::vector<std::byte> copy;
  };

  /// Says whether a piece went. The parcel is through when one has and nothing is left.
  static bool send_piece(Link& link, Parcel& parcel);

  std::deque<Parcel> parcels_;
  std::size_t eager_count_ = 0;
};

}  // namespace hocket::detail
