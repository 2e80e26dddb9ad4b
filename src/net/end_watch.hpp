#pragma once

#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "net/event_loop.hpp"

namespace hocket::detail {

/// Notices when TCP connections end that others read and write, or that nobody does. It only looks
/// now and then, because a watched socket wakes the loop with every packet. Lives on the event
/// loop's thread, and must outlive it.
class EndWatch {
 public:
  /// `on_end` runs once, unless the socket is closed first.
  void add(EventLoop& loop, std::weak_ptr<const Descriptor> socket, EventLoop::Task on_end);

 private:
  struct Entry {
    std::weak_ptr<const Descriptor> socket;
    EventLoop::Task on_end;
  };

  void look_soon(EventLoop& loop);
  void look();

  std::vector<Entry> entries_;
  bool will_look_ = false;
};

}  // namespace hocket::detail
