// The queues that match by source and tag, against lists that are searched from the start.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "native/match_queues.hpp"

namespace hocket::test {
namespace {

using detail::Arrival;
using detail::Transfer;

bool fits(const Transfer& receive, int source, int tag) {
  return (receive.peer == any_source || receive.peer == source) &&
         (receive.tag() == tag || (receive.tag() == any_tag && tag >= 0));
}

class Matching : public testing::Test {
 protected:
  int below(int bound) { return static_cast<int>(random_() % bound); }
  /// Or a negative one, as the library uses.
  int random_tag() { return below(3) - 1; }
  Transfer random_receive() {
    return {{.root = below(4) == 0 ? any_tag : random_tag()}, below(4) - 1};
  }

  /// Removes the first that is wanted.
  template <class Item>
  static Item take_first(std::vector<Item>& items, const auto& is_wanted) {
    const auto found = std::ranges::find_if(items, is_wanted);
    if (found == items.end()) {
      return nullptr;
    }
    Item item = *found;
    items.erase(found);
    return item;
  }

 private:
  std::mt19937 random_;
};

TEST_F(Matching, AMessageTakesTheOldestReceiveThatFits) {
  std::deque<Transfer> receives;
  std::vector<Transfer*> plain;
  detail::PostedReceives posted;
  for (int turn = 0; turn < 50'000; ++turn) {
    if (const int act = below(8); act < 3) {
      posted.add(*plain.emplace_back(&receives.emplace_back(random_receive())));
    } else if (act == 3 && !receives.empty()) {
      const Transfer* recent = &receives.rbegin()[below(std::min(5, int(receives.size())))];
      ASSERT_EQ(posted.remove(*recent), std::erase(plain, recent) > 0);
    } else {
      const int source = below(3);
      const int tag = random_tag();
      ASSERT_EQ(posted.take(source, tag),
                take_first(plain, [&](const Transfer* each) { return fits(*each, source, tag); }));
    }
  }
}

TEST_F(Matching, AReceiveTakesTheOldestMessageThatFits) {
  std::vector<std::shared_ptr<Arrival>> plain;
  detail::UnexpectedMessages arrived;
  for (int turn = 0; turn < 50'000; ++turn) {
    if (below(8) < 3) {
      arrived.add(
          plain.emplace_back(std::make_shared<Arrival>(Arrival{below(3), {.root = random_tag()}})));
    } else {
      const Transfer receive = random_receive();
      ASSERT_EQ(arrived.take(receive.peer, receive.tag()), take_first(plain, [&](const auto& each) {
                  return fits(receive, each->source, each->signature.root);
                }));
    }
    ASSERT_EQ(arrived.list().size(), std::ranges::count_if(plain, [](const auto& each) {
                return each->signature.root >= 0;
              }));
  }
}

}  // namespace
}  // namespace hocket::test
