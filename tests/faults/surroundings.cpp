// Containers that give little room and few rights.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "faults/drill.hpp"
#include "support/checker.hpp"

namespace hocket::test {
namespace {

class Surroundings : public OnChannel {
 protected:
  /// Runs `body` in a process that has an empty 1 MiB /dev/shm, /tmp and /var/tmp of its own.
  static void with_small_folders(const std::function<void()>& body) {
    Shared<bool> allowed;
    run_processes({.count = 1, .limit = 180s}, [&](int) {
      if (unshare(CLONE_NEWNS) != 0 ||
          mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
        return;
      }
      allowed->store(true);
      for (const char* folder : folders) {
        ASSERT_EQ(mount("tmpfs", folder, "tmpfs", 0, "size=1m"), 0) << folder;
      }
      unsetenv("TMPDIR");
      std::filesystem::current_path("/tmp");
      body();
    });
    if (!allowed->load()) {
      skip_without("mount namespaces");
    }
  }

  static void expect_a_quiet_job(const std::function<void()>& before_init = [] {}) {
    spawn({.count = 4}, [&](int) {
      before_init();
      CapturedStderr output;
      Communicator world = init();
      Checker checker(world);
      checker.share(8 << 20);
      checker.check_small_and_large();
      checker.check({.count = 1'000'000, .shared = true});
      world.close();
      EXPECT_EQ(output.finish(), "");
    });
  }

  static constexpr std::array folders{"/dev/shm", "/tmp", "/var/tmp"};
};
HOCKET_ON_EACH_CHANNEL(Surroundings);

TEST_P(Surroundings, DevShmIsSmallThenFullThenReadOnly) {
  with_small_folders([] {
    expect_a_quiet_job();
    EXPECT_FALSE(std::ofstream("/dev/shm/ballast") << std::string(2 << 20, 'x') << std::flush);
    expect_a_quiet_job();
    ASSERT_EQ(mount(nullptr, "/dev/shm", nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
    expect_a_quiet_job();
  });
}

void deny_system_call(unsigned number) {
  std::array<sock_filter, 4> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
  EXPECT_EQ(syscall(number, getpid(), nullptr, 0, nullptr, 0, 0), -1);
}

TEST_P(Surroundings, SeccompDeniesAccessToOtherProcesses) {
  expect_a_quiet_job([] {
    deny_system_call(SYS_process_vm_readv);
    deny_system_call(SYS_process_vm_writev);
  });
}

TEST_P(Surroundings, KillingEveryRankLeavesNoFile) {
  with_small_folders([] {
    Victim victim;
    Latch busy(4);
    launch(four_losing({0, 1, 2, 3}), [&](Communicator& world) {
      Communicator group = world.split(world.rank() % 2);
      Checker checker(world);
      checker.share(1 << 20);
      checker.check_each_verb({.count = 1'000, .shared = true});
      group.barrier();
      world.all_reduce_async(numbers(1 << 20, 0));
      busy.arrive_and_wait();
      victim.die();
    });
    for (const char* folder : folders) {
      EXPECT_TRUE(std::filesystem::is_empty(folder)) << folder;
    }
  });
}

}  // namespace
}  // namespace hocket::test
