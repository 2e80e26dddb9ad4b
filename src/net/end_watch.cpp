#include "net/end_watch.hpp"

#include <poll.h>

#include <utility>

namespace hocket::detail {

void EndWatch::add(EventLoop& loop, std::weak_ptr<const Descriptor> socket,
                   EventLoop::Task on_end) {
  entries_.push_back({std::move(socket), std::move(on_end)});
  look_soon(loop);
}

void EndWatch::look_soon(EventLoop& loop) {
  if (!entries_.empty() && !std::exchange(will_look_, true)) {
    loop.post_after(std::chrono::milliseconds(200), [this, &loop] {
      will_look_ = false;
      look();
      look_soon(loop);
    });
  }
}

void EndWatch::look() {
  std::vector<Entry> open;
  std::vector<std::shared_ptr<const Descriptor>> kept_open;
  std::vector<pollfd> states;
  for (Entry& entry : std::exchange(entries_, {})) {
    if (auto socket = entry.socket.lock()) {
      states.push_back({.fd = socket->get(), .events = POLLRDHUP});
      kept_open.push_back(std::move(socket));
      open.push_back(std::move(entry));
    }
  }
  poll(states.data(), states.size(), 0);
  for (std::size_t index = 0; index < open.size(); ++index) {
    if ((states[index].revents & (POLLRDHUP | POLLHUP)) != 0) {
      open[index].on_end();
    } else {
      entries_.push_back(std::move(open[index]));
    }
  }
}

}  // namespace hocket::detail
