#include "net/event_loop.hpp"

#include <gtest/gtest.h>

#include <future>
#include <vector>

namespace hocket::test {
namespace {

// A rank that flushes and exits relies on this for the last words that its network thread posted.
TEST(EventLoop, ATaskPostedByAnotherTaskIsNotOvertaken) {
  detail::EventLoop loop;
  std::vector<int> order;
  std::promise<void> first_posted;
  std::promise<void> second_posted;
  loop.post([&] {
    loop.post([&] { order.push_back(1); });
    first_posted.set_value();
    second_posted.get_future().wait();
  });
  first_posted.get_future().wait();
  loop.post([&] { order.push_back(2); });
  second_posted.set_value();
  loop.run_and_wait([] {});
  loop.run_and_wait([] {});
  EXPECT_EQ(order, (std::vector{1, 2}));
}

}  // namespace
}  // namespace hocket::test
