#pragma once

#include <cstdint>
#include <vector>

#include "call/link.hpp"
#include "shm/arena.hpp"
#include "shm/regions.hpp"
#include "shm/segment.hpp"

namespace hocket::detail {

/// The bells of the peers that have been given a message or room, rung together behind one fence.
class DueBells {
 public:
  void add(Bell& bell) {
    if (bells_.empty() || bells_.back() != &bell) {
      bells_.push_back(&bell);
    }
  }
  void ring() {
    if (!bells_.empty()) {
      Bell::fence();
      for (Bell* bell : bells_) {
        bell->ring_after_fence();
      }
      bells_.clear();
    }
  }

 private:
  std::vector<Bell*> bells_;
};

/// A link through two segments: each side writes in its own and reads straight from the other's.
class ShmLink final : public Link {
 public:
  struct Ends {
    int peer;
    Mailbox& outbox;
    Arena& arena;
    Mailbox& inbox;
    const std::byte* peer_arena;
    Bell& peer_bell;
    const std::atomic<bool>& peer_recalled_loans;
  };

  ShmLink(Ends ends, Regions& regions, DueBells& due_bells)
      : ends_(ends), regions_(regions), due_bells_(due_bells) {}

  bool send(const Outgoing& message) override;
  bool has_loans() override;
  const Envelope* peek() override;
  bool has_whole_message() override { return peek() != nullptr; }
  bool take(std::byte* destination, Stores stores) override;
  const std::byte* view() override;
  bool release() override;

 private:
  /// Puts the payload where the reader can find it, and says where in `slot`.
  bool place(const Outgoing& message, Slot& slot);
  [[nodiscard]] const Slot& next_in() const {
    return ends_.inbox.slots[received_ % Mailbox::capacity];
  }

  Ends ends_;
  Regions& regions_;
  DueBells& due_bells_;
  std::uint32_t sent_ = 0;
  std::uint32_t known_consumed_ = 0;
  std::optional<std::uint32_t> last_loan_;
  std::uint32_t received_ = 0;
  bool recalled_ = false;
};

}  // namespace hocket::detail
