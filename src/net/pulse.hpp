#pragma once

#include "base/clock.hpp"
#include "net/event_loop.hpp"

namespace hocket::detail {

/// Has a loop attend to the Clock, so that a suspension of the process counts towards no deadline.
class Pulse {
 public:
  explicit Pulse(EventLoop& loop) { beat(loop); }

 private:
  static void beat(EventLoop& loop) {
    Clock::now();
    loop.post_after(Clock::between_readings, [&loop] { beat(loop); });
  }

  Clock::Attendance attendance_;
};

}  // namespace hocket::detail
