// The linker sends the library's calls of `name` to `__wrap_name`, for the names that
// CMakeLists.txt lists. So the code under test is the very code that users get.

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "cluster/network.hpp"

using hocket::test::Duration;
using hocket::test::Network;
using hocket::test::Scheduler;
using hocket::test::TimePoint;

namespace {

template <class Result>
Result with_errno(Result result) {
  errno = result < 0 ? static_cast<int>(-result) : errno;
  return result < 0 ? -1 : result;
}

Duration duration_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

}  // namespace

// Time and threads.

TimePoint real_now() asm("__real__ZNSt6chrono3_V212steady_clock3nowEv");
TimePoint simulated_now() asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
TimePoint simulated_now() {
  if (Scheduler::active() == nullptr) {
    return real_now();
  }
  Scheduler::active()->work();
  return Scheduler::active()->now();
}

void real_join(std::thread* thread) asm("__real__ZNSt6thread4joinEv");
void simulated_join(std::thread* thread) asm("__wrap__ZNSt6thread4joinEv");
void simulated_join(std::thread* thread) {
  Scheduler::active()->wait_for_end_of(thread->get_id());
  real_join(thread);
}

extern "C" {

long __real_syscall(long number, ...);
long __wrap_syscall(long number, std::atomic<std::uint32_t>* word, int operation,
                    std::uint32_t value, const timespec* limit) {
  if (number != SYS_futex || Scheduler::active() == nullptr) {
    return __real_syscall(number, word, operation, value, limit);
  }
  if (Scheduler& scheduler = *Scheduler::active(); operation == FUTEX_WAIT) {
    scheduler.block([=] { return *word != value; }, scheduler.now() + duration_of(*limit));
  }
  return 0;
}

int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (Scheduler::active() == nullptr) {
    return __real_pthread_mutex_lock(mutex);
  }
  while (pthread_mutex_trylock(mutex) != 0) {
    Scheduler::active()->block(
        [=] { return pthread_mutex_trylock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0; });
  }
  return 0;
}

int __wrap_nanosleep(const timespec* length, timespec* /*left*/) {
  Scheduler::active()->sleep(duration_of(*length));
  return 0;
}

int __wrap_sched_yield() {
  Scheduler& scheduler = *Scheduler::active();
  scheduler.sleep(scheduler.dice().up_to(std::chrono::milliseconds(1)));
  return 0;
}

int __wrap_getentropy(char* bytes, std::size_t count) {
  std::generate_n(bytes, count,
                  [] { return static_cast<char>(Scheduler::active()->dice().below(256)); });
  return 0;
}

// Sockets. Calls that the library makes under its lock on all descriptors take no time, since the
// pretended processes share that lock.

int __wrap_socket(int family, int /*type*/, int /*protocol*/) {
  return Network::active()->open(family);
}

int __wrap_setsockopt(int /*fd*/, int /*level*/, int /*name*/, const void* /*value*/,
                      socklen_t /*length*/) {
  return 0;
}

int __wrap_getsockopt(int fd, int level, int name, void* value, socklen_t* /*length*/) {
  if (level == SOL_SOCKET && name == SO_ERROR) {
    *static_cast<int*>(value) = Network::active()->error(fd);
  } else if (level == SOL_SOCKET && name == SO_PEERCRED) {
    *static_cast<ucred*>(value) = {.uid = geteuid()};
  } else {
    return with_errno(-ENOPROTOOPT);
  }
  return 0;
}

int __wrap_getsockname(int fd, sockaddr* address, socklen_t* length) {
  const hocket::detail::SocketAddress own = Network::active()->local_end(fd);
  *length = own.length();
  std::memcpy(address, own.get(), own.length());
  return 0;
}

int __wrap_bind(int fd, const sockaddr* address, socklen_t length) {
  return with_errno(Network::active()->bind(fd, {address, length}));
}

int __wrap_listen(int fd, int /*backlog*/) { return with_errno(Network::active()->listen(fd)); }

int __wrap_connect(int fd, const sockaddr* address, socklen_t length) {
  return with_errno(Network::active()->connect(fd, {address, length}));
}

ssize_t __wrap_send(int fd, const char* bytes, std::size_t size, int /*flags*/) {
  Scheduler::active()->work();
  return with_errno(Network::active()->send(fd, {bytes, size}, -1));
}

int __wrap_accept4(int fd, sockaddr* /*address*/, socklen_t* /*length*/, int /*flags*/) {
  return with_errno(Network::active()->accept(fd));
}

ssize_t __wrap_sendmsg(int fd, const msghdr* message, int /*flags*/) {
  Scheduler::active()->work();
  std::string bytes;
  for (const iovec& part : std::span(message->msg_iov, message->msg_iovlen)) {
    bytes += std::string_view(static_cast<const char*>(part.iov_base), part.iov_len);
  }
  int attached = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(message)) {
    std::memcpy(&attached, CMSG_DATA(rights), sizeof attached);
  }
  return with_errno(Network::active()->send(fd, bytes, attached));
}

ssize_t __wrap_recvmsg(int fd, msghdr* message, int /*flags*/) {
  int attached = -1;
  const iovec& into = *message->msg_iov;
  const long got =
      Network::active()->receive(fd, {static_cast<char*>(into.iov_base), into.iov_len}, &attached);
  if (cmsghdr* rights = CMSG_FIRSTHDR(message); rights != nullptr && attached >= 0) {
    *rights = {CMSG_LEN(sizeof attached), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &attached, sizeof attached);
  }
  return with_errno(got);
}

ssize_t __wrap_recv(int fd, char* into, std::size_t most, int flags) {
  if (flags == MSG_ERRQUEUE) {
    return with_errno(-EAGAIN);
  }
  const long got = Network::active()->receive(fd, {into, most}, nullptr);
  if (got > 0) {
    Scheduler::active()->work();
  }
  return with_errno(got);
}

int __wrap_shutdown(int fd, int /*how*/) {
  Network::active()->stop_reading(fd);
  return 0;
}

int __wrap_ioctl(int fd, unsigned long /*SIOCOUTQ*/, int* queued) {
  *queued = static_cast<int>(Network::active()->unacknowledged(fd));
  return 0;
}

// It is asked only whether connections have ended, or have been made.
int __wrap_poll(pollfd* states, nfds_t count, int milliseconds) {
  const auto look = [=] {
    const Network& network = *Network::active();
    return std::ranges::count_if(std::span(states, count), [&](pollfd& state) {
      const bool is_ready =
          state.events == POLLOUT ? network.is_writable(state.fd) : network.has_ended(state.fd);
      state.revents = is_ready ? state.events : short{0};
      return is_ready;
    });
  };
  if (Scheduler& scheduler = *Scheduler::active(); milliseconds > 0) {
    scheduler.block([&] { return look() > 0; },
                    scheduler.now() + std::chrono::milliseconds(milliseconds));
  }
  return static_cast<int>(look());
}

int __real_close(int fd);
int __wrap_close(int fd) {
  if (Network* network = Network::owning(fd)) {
    network->close(fd);
    return 0;
  }
  return __real_close(fd);
}

}  // extern "C"
