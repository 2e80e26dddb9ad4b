#include "net/own_user.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace hocket::detail {

namespace {

constexpr uid_t nobody = 65534;
// Older headers lack them.
constexpr int so_peerpidfd = 77;
constexpr long sys_pidfd_send_signal = 424;

/// Whether `uid` also stands for all the users that our user namespace does not map.
bool stands_for_strangers(uid_t uid) {
  uid_t overflow = nobody;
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

/// Nobody, if the kernel does not say.
ucred peer_of(const Descriptor& socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t length = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
  return peer;
}

/// Older gVisor does, whoever the peer is, and even if there is none.
bool kernel_describes_the_asker() {
  const Descriptor unconnected =
      Descriptor::open([] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); });
  return !unconnected || peer_of(unconnected).pid == getpid();
}

}  // namespace

bool leads_to_own_user(const Descriptor& socket) {
  const ucred peer = peer_of(socket);
  return peer.uid == geteuid() && (peer.pid != getpid() || !kernel_describes_the_asker()) &&
         (!stands_for_strangers(peer.uid) || may_signal_peer(socket));
}

bool is_own_file(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) {
    return false;
  }
  if (geteuid() == 0 && status.st_uid == nobody) {  // NFS gives root's files to that user.
    struct statfs system{};
    return fstatfs(file.get(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
  }
  // Only its true owner may set O_NOATIME.
  return status.st_uid == geteuid() &&
         (!stands_for_strangers(status.st_uid) ||
          fcntl(file.get(), F_SETFL, fcntl(file.get(), F_GETFL) | O_NOATIME) == 0);
}

}  // namespace hocket::detail
