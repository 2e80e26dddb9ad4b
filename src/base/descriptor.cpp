#include "base/descriptor.hpp"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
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

/// The usual soft limit is 1,024. It is raised early, since the program needs room too, and a
/// descriptor that is sent to a full process is lost. Says whether there is more room now.
bool make_room_beyond(rlim_t in_use) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || in_use < limit.rlim_cur / 2 ||
      limit.rlim_cur == limit.rlim_max) {
    return false;
  }
  limit.rlim_cur = std::min(limit.rlim_max, 4 * limit.rlim_cur);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

}  // namespace

rlim_t most_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_max;
}

bool may_grow_files_to(std::size_t bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  return true;
}

Descriptor Descriptor::open(const std::function<int()>& create) {
  OpenDescriptors& table = OpenDescriptors::instance();
  const std::lock_guard lock(table.mutex);
  Descriptor result;
  errno = 0;
  result.fd_ = create();
  if (!result && errno == EMFILE && make_room_beyond(RLIM_INFINITY)) {
    result.fd_ = create();
  }
  if (result) {
    const auto fd = static_cast<std::size_t>(result.fd_);
    make_room_beyond(fd);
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
