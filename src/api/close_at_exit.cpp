#include "api/close_at_exit.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "api/bindings.hpp"
#include "base/errors.hpp"
#include "base/exit.hpp"
#include "base/thread.hpp"

namespace hocket::detail {

namespace {

/// Whether a group has closed with a mismatch that no call could throw.
std::atomic<bool> has_untold_mismatch = false;
std::atomic<bool> finishes_work_at_exit = false;

struct OpenGroups {
  std::mutex mutex;
  std::vector<std::weak_ptr<Group>> groups;
  std::vector<std::shared_future<void>> dropped;  ///< Closing in the background.

  static OpenGroups& instance() {
    static auto* const table = [] {
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] {
                       has_untold_mismatch = false;
                       instance().dropped.clear();
                       instance().mutex.unlock();
                     });
      set_exit_handler(close_all_before_exit);
      return new OpenGroups;  // Never destroyed: other threads may run during exit.
    }();
    return *table;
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
      if (unreported->code() == ErrorCode::mismatch) {
        has_untold_mismatch = true;
      }
    }
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void close_and_warn(Communicator& communicator, std::chrono::nanoseconds limit) {
  close_and_warn(CommunicatorAccess::group_of(communicator), limit);
}

void drop(Communicator communicator) {
  const auto held = std::make_shared<Communicator>(std::move(communicator));
  const auto closing = std::make_shared<std::packaged_task<void()>>(
      [held]() { const Communicator last(std::move(*held)); });
  const std::shared_future<void> closed = closing->get_future();
  try {
    start_helper_thread("hocket-close", [closing] { (*closing)(); }).detach();
  } catch (const Error&) {
    (*closing)();
  }
  if (closed.wait_for(Group::hurried / 2) != std::future_status::ready) {
    OpenGroups& table = OpenGroups::instance();
    const std::lock_guard lock(table.mutex);
    std::erase_if(table.dropped, [](const std::shared_future<void>& each) {
      return each.wait_for(Duration::zero()) == std::future_status::ready;
    });
    table.dropped.push_back(closed);
  }
}

void finish_work_at_exit() { finishes_work_at_exit = true; }

int close_all_before_exit(int status) {
  OpenGroups& table = OpenGroups::instance();
  std::unique_lock lock(table.mutex);
  const std::vector<std::weak_ptr<Group>> open = std::exchange(table.groups, {});
  const std::vector<std::shared_future<void>> dropped = std::exchange(table.dropped, {});
  lock.unlock();
  const bool is_patient = status == 0 && finishes_work_at_exit;
  const TimePoint deadline = Clock::now() + (status == 0 ? Group::hurried : Group::hurried / 2);
  const auto limit = [&] {
    return is_patient ? longest_wait : std::max(deadline - Clock::now(), Duration::zero());
  };
  for (const std::weak_ptr<Group>& each : open) {
    if (const std::shared_ptr<Group> group = each.lock()) {
      close_and_warn(*group, limit());
    }
  }
  for (const std::shared_future<void>& closed : dropped) {
    closed.wait_for(limit());
  }
  return status == 0 && has_untold_mismatch ? EXIT_FAILURE : status;
}

}  // namespace hocket::detail
