#include "cli/status/doors.hpp"

#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "cli/leftovers.hpp"
#include "mesh/status_desk.hpp"
#include "net/own_user.hpp"

namespace hocket::cli {

std::vector<Door> find_doors() {
  const std::string mark = " @" + std::string(detail::status_door_prefix);
  std::set<std::string> names;  // A listener's connections are listed under its name too.
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    if (const std::size_t start = line.find(mark); start != std::string::npos) {
      names.insert(line.substr(start + 2));
    }
  }
  std::vector<Door> doors;
  for (const std::string& name : names) {
    doors.push_back({detail::SocketAddress::abstract_unix(name)});
    std::istringstream(name.substr(detail::status_door_prefix.size())) >> doors.back().pid;
  }
  return doors;
}

bool is_own_users(const Door& door) {
  const detail::Descriptor socket = detail::start_connecting(door.address);
  return socket && detail::leads_to_own_user(socket);
}

bool descends_from(int pid, int ancestor) {
  while (pid > 0 && pid != ancestor) {
    pid = state_of(pid).parent;
  }
  return pid > 0;
}

std::vector<Door> doors_below(int ancestor) {
  std::vector<Door> doors = find_doors();
  std::erase_if(doors, [&](const Door& door) { return !descends_from(door.pid, ancestor); });
  return doors;
}

}  // namespace hocket::cli
