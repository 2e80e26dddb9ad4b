// Both ends of a shared-memory link on one thread, with counts that a job takes hours to reach.

#include "native/shm/shm_link.hpp"

#include "api/group.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

using detail::Segment;
using detail::ShmLink;
constexpr detail::Traffic tagged = detail::Traffic::tagged;

class LinkedPair {
 public:
  LinkedPair(const detail::Members& members, std::uint64_t messages_so_far) : regions_(members) {
    outbox().consumed = messages_so_far;
    relink();
  }

  /// As if that many messages had travelled in their slots, which leaves the arena as it is.
  void skip(std::uint64_t messages) {
    outbox().consumed += messages;
    relink();
  }

  testing::AssertionResult carries(std::size_t bytes) {
    const std::vector payload(bytes, static_cast<std::byte>(++carried_));
    std::vector<std::byte> arrived(bytes);
    if (reader_->peek() != nullptr) {
      return testing::AssertionFailure() << "a message came that was never sent";
    }
    if (!writer_->send({{.length = static_cast<std::uint32_t>(bytes)}, payload.data()})) {
      return testing::AssertionFailure() << "there is no room, though everything was read";
    }
    return testing::AssertionResult(reader_->peek() != nullptr &&
                                    reader_->take(arrived.data(), detail::Stores::cached) &&
                                    arrived == payload);
  }

 private:
  static Segment make_segment() {
    return Segment(detail::SharedMemory::create(Segment::bytes_for(2)));
  }
  detail::Mailbox& outbox() { return ours_.mailbox(tagged, 1); }

  void relink() {
    wakeups_.notify();
    const auto read = static_cast<std::uint32_t>(outbox().consumed);
    for (std::uint32_t back = 0; back < detail::Mailbox::capacity; ++back) {
      outbox().slots.at((read - back - 1) % detail::Mailbox::capacity).stamp = read - back;
    }
    detail::Mailbox& back = theirs_.mailbox(tagged, 0);
    writer_.emplace(ShmLink::Ends{1, ours_, theirs_, outbox(), arena_, back, theirs_.arena(tagged)},
                    regions_, wakeups_);
    reader_.emplace(ShmLink::Ends{0, theirs_, ours_, back, arena_, outbox(), ours_.arena(tagged)},
                    regions_, wakeups_);
  }

  Segment ours_ = make_segment();
  Segment theirs_ = make_segment();
  detail::Arena arena_{ours_.arena(tagged)};
  detail::Regions regions_;
  detail::DueWakeups wakeups_;
  std::optional<ShmLink> writer_;
  std::optional<ShmLink> reader_;
  int carried_ = 0;
};

void with_members(const std::function<void(const detail::Members&)>& body) {
  run_processes({}, [&](int) {
    const Communicator world = init();
    detail::CommunicatorAccess::group_of(world).inspect(
        [&](const detail::Members& members, auto&) { body(members); });
  });
}

TEST(ShmLink, CarriesMessagesAcrossTheWrapOfItsStamps) {
  with_members([](const detail::Members& members) {
    for (const unsigned bits : {31U, 32U}) {
      LinkedPair pair(members, (std::uint64_t{1} << bits) - 50);
      for (int message = 0; message < 100; ++message) {
        ASSERT_TRUE(pair.carries(message % 2 == 0 ? 8 : 100'000)) << bits << ' ' << message;
      }
    }
  });
}

TEST(ShmLink, TheArenaIsFreeAgainHoweverManySmallMessagesCameBetween) {
  with_members([](const detail::Members& members) {
    for (const std::uint64_t between : {1000ULL, (1ULL << 31U) + 100, (1ULL << 32U) - 100}) {
      LinkedPair pair(members, 0);
      for (int piece = 0; piece < 16; ++piece) {
        ASSERT_TRUE(pair.carries(Segment::arena_bytes / 16));
      }
      pair.skip(between);
      EXPECT_TRUE(pair.carries(Segment::arena_bytes / 16)) << between;
    }
  });
}

}  // namespace
}  // namespace hocket::test
