#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace hocket::detail {

/// What the network thread has left for a group, for whichever thread next holds the group's lock.
class Inbox {
 public:
  using News = std::function<void()>;

  void add(News news) {
    const std::scoped_lock lock(mutex_);
    unread_.push_back(std::move(news));
    has_news_ = true;
  }
  [[nodiscard]] bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
  /// Oldest first.
  std::vector<News> take() {
    const std::scoped_lock lock(mutex_);
    has_news_ = false;
    return std::exchange(unread_, {});
  }

 private:
  std::atomic<bool> has_news_{false};
  std::mutex mutex_;
  std::vector<News> unread_;
};

}  // namespace hocket::detail
