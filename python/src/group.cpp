#include "group.hpp"

#include <unistd.h>

#include <future>
#include <iostream>
#include <mutex>
#include <thread>
#include <utility>

#include "errors.hpp"
#include "interpreter.hpp"
#include "work.hpp"

namespace hocket::pytorch {

namespace {

constexpr Milliseconds grace_for_doubtful_work{1000};

/// Polls, because a `wait` that runs out makes torch log errors.
std::optional<std::string> get_within(c10d::Store& store, const std::string& key,
                                      Milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (Milliseconds pause{1}; !store.check({key}); pause = std::min(2 * pause, Milliseconds{50})) {
    if (std::chrono::steady_clock::now() >= deadline) {
      return std::nullopt;
    }
    std::this_thread::sleep_for(pause);
  }
  return store.get_to_str(key);
}

Store adapt(const TorchStore& store, const std::weak_ptr<void>& caller) {
  return {.set = [store](const auto& key, const auto& value) { store->set(key, value); },
          .get =
              [store, caller](const std::string& key, Milliseconds wait) {
                if (caller.expired()) {
                  throw std::runtime_error("interrupted");
                }
                return get_within(*store, key, wait);
              }};
}

struct OpenGroups {
  std::mutex mutex;
  std::vector<std::weak_ptr<Group>> groups;
} open_groups;

}  // namespace

Communicator meet(const TorchStore& store, int rank, int size, Milliseconds timeout) {
  // Nothing can cut init() short, so it gets a thread that the caller is free to leave behind.
  const auto presence = std::make_shared<bool>();
  std::packaged_task<Communicator(Options)> meeting(init);
  std::future<Communicator> result = meeting.get_future();
  std::thread(
      std::move(meeting),
      Options{
          .timeout = timeout, .rank = rank, .world_size = size, .store = adapt(store, presence)})
      .detach();
  while (result.wait_for(between_signal_checks) != std::future_status::ready) {
    check_signals();
  }
  return with_torch_errors([&] { return result.get(); });
}

Group::Group(Communicator communicator)
    : communicator_(std::move(communicator)), owner_(getpid()) {}

std::shared_ptr<Group> Group::create(Communicator communicator) {
  auto group = std::make_shared<Group>(std::move(communicator));
  const std::lock_guard lock(open_groups.mutex);
  std::erase_if(open_groups.groups, [](const auto& each) { return each.expired(); });
  open_groups.groups.push_back(group);
  return group;
}

void Group::close_all(bool failing) {
  std::unique_lock lock(open_groups.mutex);
  const std::vector<std::weak_ptr<Group>> groups = std::exchange(open_groups.groups, {});
  lock.unlock();
  for (const std::weak_ptr<Group>& each : groups) {
    try {
      if (const std::shared_ptr<Group> group = each.lock()) {
        *group->doubts_ += failing ? 1 : 0;
        group->close();
      }
    } catch (const c10::Error& error) {
      std::cerr << error.what_without_backtrace() << '\n';
    } catch (const pybind11::error_already_set&) {
      failing = true;  // Ctrl-C. The remaining groups must still end.
    }
  }
}

void Group::close() {
  if (getpid() != owner_) {
    return;  // A forked child leaves its parent's groups alone.
  }
  const WithoutGil unlocked;
  // Closing joins the thread that runs callbacks, so a callback cannot hand the job to another.
  std::future<void> closing =
      std::async(Work::is_calling_back() ? std::launch::deferred : std::launch::async,
                 [this] { communicator_.close(); });
  try {
    for (Milliseconds waited = between_signal_checks;
         closing.wait_for(between_signal_checks) == std::future_status::timeout;
         waited += between_signal_checks) {
      check_signals();
      if (*doubts_ > 0 && waited >= grace_for_doubtful_work) {
        communicator_.abort();
      }
    }
    closing.get();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::mismatch) {
      std::rethrow_exception(to_torch(error));
    }
    std::cerr << error.what() << '\n';
  } catch (...) {
    communicator_.abort();
    throw;
  }
}

}  // namespace hocket::pytorch
