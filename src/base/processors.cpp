#include "base/processors.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/text.hpp"

namespace hocket::detail {

namespace {

namespace fs = std::filesystem;

Locality locality_of_cpu(const fs::path& folder) {
  Locality place = unconfined;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::end(entry);
       entry.increment(ignored)) {
    if (const std::string name = entry->path().filename(); name.starts_with("node")) {
      place[0] = static_cast<int>(parse_integer(name.substr(4)).value_or(anywhere));
    }
  }
  if (int socket = 0; std::ifstream(folder / "topology/physical_package_id") >> socket) {
    place[1] = socket;
  }
  return place;
}

/// No limit is "max" in version 2 of cgroups, and -1 in version 1.
std::optional<double> quota_in(const fs::path& cgroup) {
  double time = 0;
  double period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> time >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> time;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? std::optional(time / period) : std::nullopt;
}

}  // namespace

std::vector<int> allowed_cpus() {
  constexpr int most_cpus = 8192;  // That Linux can be built for.
  std::array<cpu_set_t, most_cpus / CPU_SETSIZE> mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  std::vector<int> cpus;
  for (int cpu = 0; cpu < most_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

Locality locality_of(const std::vector<int>& cpus, const fs::path& root) {
  std::optional<Locality> common;
  for (auto cpu = cpus.begin(); cpu != cpus.end() && common != unconfined; ++cpu) {
    Locality place = locality_of_cpu(root / fmt::format("sys/devices/system/cpu/cpu{}", *cpu));
    for (std::size_t level = 0; common && level < place.size(); ++level) {
      place[level] = place[level] == (*common)[level] ? place[level] : anywhere;
    }
    common = place;
  }
  return common.value_or(unconfined);
}

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> least;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // Every ancestor's limit applies. A container may see only its own cgroup, as the top one.
    const fs::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (fs::path below = fs::path(path).relative_path();; below = below.parent_path()) {
      if (const std::optional<double> quota = quota_in(mount / below)) {
        least = std::min(*quota, least.value_or(*quota));
      }
      if (below.empty()) {
        break;
      }
    }
  }
  return least;
}

}  // namespace hocket::detail
