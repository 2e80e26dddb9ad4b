#include "cli/cores.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <fstream>
#include <map>

namespace hocket::cli {

namespace {

/// The first number in one of a CPU's topology files.
int read_topology(int cpu, const char* name, int fallback) {
  std::ifstream file(fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, name));
  int number = 0;
  return file >> number ? number : fallback;
}

}  // namespace

std::vector<Cpus> usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return {};
  }
  std::map<std::pair<int, int>, Cpus> by_socket_and_core;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) {
      const int socket = read_topology(cpu, "physical_package_id", 0);
      by_socket_and_core[{socket, read_topology(cpu, "thread_siblings_list", cpu)}].push_back(cpu);
    }
  }
  std::vector<Cpus> cores;
  cores.reserve(by_socket_and_core.size());
  for (const auto& [place, cpus] : by_socket_and_core) {
    cores.push_back(cpus);
  }
  return cores;
}

std::vector<Cpus> share_out(const std::vector<Cpus>& cores, int ranks) {
  std::vector<Cpus> units = cores;
  if (std::ssize(cores) < ranks) {
    units.clear();
    for (const Cpus& core : cores) {
      for (const int cpu : core) {
        units.push_back({cpu});
      }
    }
  }
  if (std::ssize(units) < ranks) {
    return {};
  }
  std::vector<Cpus> shares(ranks);
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    Cpus& share = shares[unit * shares.size() / units.size()];
    share.insert(share.end(), units[unit].begin(), units[unit].end());
  }
  return shares;
}

void bind_to(const Cpus& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) {
    CPU_SET(cpu, &set);
  }
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace hocket::cli
