#include "api/close_at_exit.hpp"

#include <pthread.h>

#include <mutex>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "base/exit.hpp"

namespace hocket::detail {

namespace {

struct OpenGroups {
  std::mutex mutex;
  std::vector<std::weak_ptr<Group>> groups;

  static OpenGroups& instance() {
    static auto* const table = [] {
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] { instance().mutex.unlock(); });
      set_exit_handler([] { instance().close_all(); });
      return new OpenGroups;  // Never destroyed: other threads may run during exit.
    }();
    return *table;
  }

  void close_all() {
    std::unique_lock lock(mutex);
    const std::vector<std::weak_ptr<Group>> open = std::move(groups);
    lock.unlock();
    const TimePoint deadline = Clock::now() + Group::hurried;
    for (const std::weak_ptr<Group>& each : open) {
      if (const std::shared_ptr<Group> group = each.lock()) {
        close_and_warn(*group, std::max(deadline - Clock::now(), Duration::zero()));
      }
    }
  }
};

}  // namespace

void close_at_exit(const std::shared_ptr<Group>& group) {
  OpenGroups& table = OpenGroups::instance();
  const std::lock_guard lock(table.mutex);
  if (table.groups.size() == table.groups.capacity()) {  // So that each costs a constant time.
    std::erase_if(table.groups, [](const auto& each) { return each.expired(); });
    table.groups.reserve(2 * table.groups.size());
  }
  table.groups.push_back(group);
}

void close_and_warn(Group& group, Duration limit) noexcept {
  if (group.engine().is_inherited()) {
    return;
  }
  try {
    if (const std::optional<Error> unreported = group.close(limit)) {
      warn(unreported->what());
    }
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

}  // namespace hocket::detail
