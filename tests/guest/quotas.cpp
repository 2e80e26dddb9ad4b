#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "api/group.hpp"
#include "base/processors.hpp"
#include "cli/shell.hpp"
#include "support/job.hpp"

namespace hocket::test {
namespace {

/// Makes a cgroup that may have others inside, and returns its folder.
std::filesystem::path make_cgroup(const std::string& path, const std::string& limit = "max") {
  std::filesystem::path folder = "/sys/fs/cgroup/" + path;
  EXPECT_TRUE(std::ofstream(folder.parent_path() / "cgroup.subtree_control")
              << "+cpu" << std::flush);
  std::filesystem::create_directory(folder);
  EXPECT_TRUE(std::ofstream(folder / "cpu.max") << limit << std::flush);
  return folder;
}

void enter(const std::filesystem::path& cgroup) {
  ASSERT_TRUE(std::ofstream(cgroup / "cgroup.procs") << getpid() << std::flush);
}

TEST(Quotas, TheTightestAmongTheAncestorsCounts) {
  make_cgroup("outer", "75000 50000");
  const auto loose = make_cgroup("outer/loose", "300000 100000");
  const auto tight = make_cgroup("outer/tight", "50000 100000");
  run_processes({}, [&](int) {
    EXPECT_EQ(detail::cpu_quota(), std::nullopt);
    enter(loose);
    EXPECT_EQ(detail::cpu_quota(), 1.5);
    enter(tight);
    EXPECT_EQ(detail::cpu_quota(), 0.5);
  });
}

TEST(Quotas, RanksInCgroupsOfTheirOwnKnowWhenTheyOutnumberTheQuota) {
  make_cgroup("job", "200000 100000");
  for (const int ranks : {2, 3}) {
    run_processes({.count = ranks}, [&](int rank) {
      enter(make_cgroup("job/" + std::to_string(rank)));
      Communicator world = init();
      EXPECT_EQ(detail::CommunicatorAccess::group_of(world).charter().crowding.is_throttled,
                ranks > 2);
      int sum = 1;
      world.all_reduce(sum);
      EXPECT_EQ(sum, ranks);
    });
  }
}

TEST(Quotas, TheDoctorFindsThatOfAContainer) {
  const std::string procs = make_cgroup("container", "150000 100000") / "cgroup.procs";
  const Outcome outcome =
      shell("echo $$ >" + procs + "; unshare --cgroup --mount sh -c 'umount /sys/fs/cgroup && " +
            "mount -t cgroup2 none /sys/fs/cgroup && hocket doctor'");
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("allows 1.5 cores' worth where 4 could"));
}

}  // namespace
}  // namespace hocket::test
