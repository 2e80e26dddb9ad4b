#include "net/own_user.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace hocket::detail {

namespace {

// Older headers lack them.
constexpr int so_peerpidfd = 77;
constexpr long sys_pidfd_send_signal = 424;

/// Whether `uid` also stands for all the users that our user namespace does not map.
bool stands_for_strangers(uid_t uid) {
  uid_t overflow = 65534;
  std::ifstream("/proc/sys/kernel/overflowuid") >> overflow;
  if (uid != overflow) {
    return false;
  }
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  std::uint64_t count = 0;
  std::ifstream("/proc/self/uid_map") >> inside >> outside >> count;
  return count != UINT32_MAX;
}

/// The kernel compares the true users for this. It takes Linux 6.5.
bool may_signal_peer(const Descriptor& socket) {
  const Descriptor process = Descriptor::open([&] {
    int pidfd = -1;
    socklen_t length = sizeof pidfd;
    return getsockopt(socket.get(), SOL_SOCKET, so_peerpidfd, &pidfd, &length) == 0 ? pidfd : -1;
  });
  return process && syscall(sys_pidfd_send_signal, process.get(), 0, nullptr, 0) == 0;
}

}  // namespace

bool leads_to_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  // Older gVisor describes the process that asks, whoever the peer is.
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         peer.pid != getpid() && peer.uid == geteuid() &&
         (!stands_for_strangers(peer.uid) || may_signal_peer(socket));
}

bool is_own_file(const Descriptor& file) {
  struct stat status{};
  // Only its true owner may set O_NOATIME.
  return fstat(file.get(), &status) == 0 && status.st_uid == geteuid() &&
         (!stands_for_strangers(status.st_uid) ||
          fcntl(file.get(), F_SETFL, fcntl(file.get(), F_GETFL) | O_NOATIME) == 0);
}

}  // namespace hocket::detail
