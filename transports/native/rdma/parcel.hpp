#pragma once

#include <cstdint>

#include "native/link.hpp"
#include "native/rdma/fabric.hpp"

namespace hocket::detail {

/// How far the receiving end of a link has got. Each only grows, so any later report will do.
struct Headway {
  std::uint64_t received = 0;  ///< Every parcel up to this number.
  std::uint64_t credit = 0;    ///< For all the messages that it is done with.
  std::uint64_t loans = 0;     ///< How many it has read.
};

/// What begins each of a link's messages on the fabric.
struct ParcelHeader {
  enum class Kind : std::uint32_t {
    receipt,  ///< It has only its headway to tell.
    copy,     ///< The payload follows, or its start.
    sequel,   ///< More of that payload follows.
    loan,     ///< The payload is to be read from `place`.
  };

  /// Up to here, a copy costs less than a registration and the hops of a read.
  static constexpr std::size_t longest_copy = 64 << 10;

  Fabric::Token token = 0;
  std::uint64_t number = 0;  ///< From 1. Zero for a receipt that may be lost.
  Headway headway{};
  Kind kind = Kind::receipt;
  std::uint32_t generation = 0;  ///< Of the endpoint at which `place` is valid.
  RemotePlace place{};
  Envelope envelope{};

  /// What it takes up at its receiver.
  [[nodiscard]] std::size_t cost() const {
    constexpr std::size_t overhead = 256;
    return overhead + (kind == Kind::copy ? envelope.length : 0);
  }
};
static_assert(std::has_unique_object_representations_v<ParcelHeader>);

/// Once this much lies unread at the receiving end, no more is sent.
inline constexpr std::size_t rdma_link_credit = 512 << 10;

}  // namespace hocket::detail
