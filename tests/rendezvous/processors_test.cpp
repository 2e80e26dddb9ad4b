#include "base/processors.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <string>

#include "support/scratch_folder.hpp"

namespace hocket::test {
namespace {

using Files = std::map<std::string, std::string>;

void put_files(const ScratchFolder& root, const Files& files) {
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text << '\n';
  }
}

std::optional<double> quota_with(const Files& files) {
  const ScratchFolder root;
  put_files(root, files);
  return detail::cpu_quota(root.path());
}

TEST(Processors, TheTightestQuotaOfAnyAncestorApplies) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pods/a:b/task"},
                        {"sys/fs/cgroup/pods/cpu.max", "400000 100000"},
                        {"sys/fs/cgroup/pods/a:b/cpu.max", "150000 100000"},
                        {"sys/fs/cgroup/pods/a:b/task/cpu.max", "max 100000"}}),
            1.5);
}

TEST(Processors, AContainerSeesItsOldStyleCgroupAsTheTopOne) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/small\n4:cpu,cpuacct:/docker/1f"},
                        {"sys/fs/cgroup/cpu/small/cpu.max", "1000 100000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000"}}),
            2);
}

TEST(Processors, NoLimitAndNoCgroupsAreNoQuota) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "1:cpu:/\n0::/"},
                        {"sys/fs/cgroup/cpu.max", "max 100000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            std::nullopt);
}

TEST(Processors, ALocalityIsWhatAllTheCpusShare) {
  const ScratchFolder root;
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu);
    put_files(root, {{folder + "/node" + std::to_string(cpu / 2) + "/cpulist", ""},
                     {folder + "/topology/physical_package_id", std::to_string(cpu / 4)}});
  }
  EXPECT_EQ(detail::locality_of({6, 7}, root.path()), (detail::Locality{3, 1}));
  EXPECT_EQ(detail::locality_of({4, 6, 5}, root.path()), (detail::Locality{detail::anywhere, 1}));
  EXPECT_EQ(detail::locality_of({0, 4}, root.path()), detail::unconfined);
  EXPECT_EQ(detail::locality_of({9}, root.path()), detail::unconfined);
}

}  // namespace
}  // namespace hocket::test
