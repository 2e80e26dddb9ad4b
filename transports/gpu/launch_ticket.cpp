#include "gpu/launch_ticket.hpp"

#include <mutex>
#include <set>

namespace hocket::detail {

namespace {

struct LaunchLine {
  std::mutex mutex;
  std::set<std::pair<int, std::uint64_t>> places;  ///< By GPU, then by number.
  std::uint64_t issued = 0;
};

// Never destroyed, because groups close during the exit.
LaunchLine& launch_line() {
  static auto* const line = new LaunchLine;
  return *line;
}

}  // namespace

LaunchTicket::LaunchTicket(Device gpu) {
  LaunchLine& line = launch_line();
  const std::scoped_lock lock(line.mutex);
  place_ = *line.places.emplace(gpu.index(), ++line.issued).first;
}

LaunchTicket::~LaunchTicket() {
  LaunchLine& line = launch_line();
  const std::scoped_lock lock(line.mutex);
  line.places.erase(place_);
}

bool LaunchTicket::is_first() const {
  LaunchLine& line = launch_line();
  const std::scoped_lock lock(line.mutex);
  return *line.places.lower_bound({place_.first, 0}) == place_;
}

}  // namespace hocket::detail
