// Who counts as this user where the kernel's numbers mislead.

#include "net/own_user.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <string>

#include "net/socket.hpp"
#include "support/hosts.hpp"
#include "support/processes.hpp"
#include "support/scratch_folder.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using detail::Descriptor;

constexpr int so_peerpidfd = 77;

TEST(OwnUser, IncludesThisVeryProcess) {
  std::array<int, 2> pair{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
  const std::array ends{Descriptor::open([&] { return pair[0]; }),
                        Descriptor::open([&] { return pair[1]; })};
  EXPECT_TRUE(detail::leads_to_own_user(ends[0]));
}

TEST(OwnUser, IsNotEveryoneWhomAUserNamespaceLeavesOut) {
  if (geteuid() != 0) {
    return skip_without("root");
  }
  const ScratchFolder folder;
  const auto file_of = [&](uid_t user) {
    const std::string path = folder.path() / std::to_string(user);
    auto file = Descriptor::open([&] { return open(path.c_str(), O_RDWR | O_CREAT, 0600); });
    EXPECT_EQ(fchown(file.get(), user, user), 0);
    return file;
  };
  constexpr uid_t stranger = 12345;
  const auto door = detail::SocketAddress::abstract_unix("hocket-test-" + std::to_string(getpid()));
  std::array<Latch, 3> judged{Latch(1), Latch(1), Latch(1)};
  const Shared<bool> has_namespace;
  run_processes({.count = 3}, [&](int role) {
    if (role > 0) {  // This user calls, and then the stranger.
      judged.at(role - 1).wait();
      const uid_t user = role == 1 ? 0 : stranger;
      EXPECT_EQ(setresuid(user, user, user), 0);
      const Descriptor socket = detail::start_connecting(door);
      prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
      judged.at(role).wait();
      std::_Exit(testing::Test::HasFailure() ? 1 : 0);  // A stranger cannot run the leak check.
    }
    const std::array files{file_of(0), file_of(stranger)};  // A fork would have closed them.
    const Descriptor listener = detail::listen_on(door);
    judged.front().count_down();
    // With nobody mapped, we too are the overflow user.
    has_namespace->store(unshare(CLONE_NEWUSER) == 0);
    for (const int caller : {1, 2}) {
      pollfd call{.fd = listener.get(), .events = POLLIN};
      EXPECT_EQ(poll(&call, 1, 60'000), 1);
      const auto socket =
          Descriptor::open([&] { return accept(listener.get(), nullptr, nullptr); });
      int pidfd = -1;
      socklen_t length = sizeof pidfd;
      const bool can_tell =
          !has_namespace->load() ||
          getsockopt(socket.get(), SOL_SOCKET, so_peerpidfd, &pidfd, &length) == 0;
      EXPECT_EQ(detail::leads_to_own_user(socket), caller == 1 && can_tell);
      EXPECT_EQ(detail::is_own_file(files.at(caller - 1)), caller == 1);
      judged.at(caller).count_down();
    }
  });
  if (!has_namespace->load()) {
    GTEST_SKIP() << "no user namespace: a sanitizer's thread rules it out, or the system does";
  }
}

}  // namespace
}  // namespace hocket::test
