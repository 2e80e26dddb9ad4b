#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/adaptive_copy.hpp"
#include "native/shm/segment.hpp"

namespace hocket::detail {

/// Hands out room for payloads in the owner's segment. A payload is free again once each of its
/// readers has consumed the message that points to it, in whatever order they do.
class Arena {
 public:
  explicit Arena(std::byte* memory, Crew& crew = Crew::none())
      : memory_(memory), copy_(AdaptiveCopy::to_readers(crew)) {}

  /// Copies the payload in, unless it is the one published last, and returns its offset. It stays
  /// until `mailbox` has consumed message `number`. Empty if there is no room yet.
  std::optional<std::size_t> publish(const Outgoing& message, const Mailbox& mailbox,
                                     std::uint64_t number);
  /// Frees what `mailbox` points to, as its reader has gone.
  void reclaim(const Mailbox& mailbox) {
    std::erase_if(leases_, [&](const Lease& lease) { return lease.mailbox == &mailbox; });
  }

 private:
  struct Lease {
    std::size_t begin;
    std::size_t end;
    const Mailbox* mailbox;
    std::uint64_t number;
  };

  std::optional<std::size_t> find_room(std::size_t bytes);

  std::byte* memory_;
  AdaptiveCopy copy_;
  std::vector<Lease> leases_;  ///< By address.
  std::size_t next_ = 0;
  std::size_t stretch_end_ = 0;  ///< All from `next_` to here is free.
  std::uint64_t last_publication_ = 0;
  std::size_t last_offset_ = 0;
};

}  // namespace hocket::detail
