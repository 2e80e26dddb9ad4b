#include "base/descriptor.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <vector>

namespace hocket::detail {

namespace {

unsigned forks_so_far = 0;

struct OpenDescriptors {
  std::mutex mutex;
  std::vector<bool> is_ours;

  static OpenDescriptors& instance() {
    // Never destroyed: helper threads may still run while the process exits.
    static auto* const table = [] {
      auto* made = new OpenDescriptors;
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] { instance().close_all_in_child(); });
      return made;
    }();
    return *table;
  }

  void close_all_in_child() {
    for (std::size_t fd = 0; fd < is_ours.size(); ++fd) {
      if (is_ours[fd]) {
        ::close(static_cast<int>(fd));
        is_ours[fd] = false;
      }
    }
    ++forks_so_far;
    mutex.unlock();
  }
};

// Forks are counted from the start, even by a world of one that opens nothing.
[[maybe_unused]] const OpenDescriptors& registered_at_load = OpenDescriptors::instance();

}  // namespace

Descriptor Descriptor::open(const std::function<int()>& create) {
  OpenDescriptors& table = OpenDescriptors::instance();
  const std::lock_guard lock(table.mutex);
  Descriptor result;
  result.fd_ = create();
  if (result) {
    const auto fd = static_cast<std::size_t>(result.fd_);
    if (fd >= table.is_ours.size()) {
      table.is_ours.resize(2 * fd + 64);
    }
    table.is_ours[fd] = true;
  }
  return result;
}

Descriptor::~Descriptor() {
  if (fd_ < 0) {
    return;
  }
  const int saved_errno = errno;
  OpenDescriptors& table = OpenDescriptors::instance();
  const std::lock_guard lock(table.mutex);
  if (table.is_ours[static_cast<std::size_t>(fd_)]) {
    table.is_ours[static_cast<std::size_t>(fd_)] = false;
    ::close(fd_);
  }
  errno = saved_errno;
}

unsigned fork_generation() noexcept { return forks_so_far; }

}  // namespace hocket::detail
