#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <functional>
#include <utility>

namespace hocket::detail {

/// Owns a file descriptor, and closes it in a forked child too: a child that kept our sockets open
/// would hide its parent's death from the other ranks.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  /// Runs `create`, which must not block, while no thread can fork. If it returns -1 the result is
  /// empty and errno is kept. Ask for close-on-exec in `create`. The soft limit on descriptors is
  /// raised as needed.
  static Descriptor open(const std::function<int()>& create);

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// The hard limit.
rlim_t most_descriptors();

/// False, with errno set, if `ulimit -f` forbids it. Trying would raise a signal that kills.
bool may_grow_files_to(std::size_t bytes);

/// Grows by one in a forked child. An object made under another value belongs to the parent.
unsigned fork_generation() noexcept;

}  // namespace hocket::detail
