#include "mesh/wait_board.hpp"

#include <utility>

namespace hocket::detail {

namespace {

constexpr std::size_t most_waits_told = 64;

}  // namespace

void WaitBoard::publish(GroupId group, std::vector<Wait> waits) {
  const std::scoped_lock lock(mutex_);
  if (waits.empty()) {
    own_.erase(group);
  } else {
    own_[group] = std::move(waits);
  }
}

std::vector<Wait> WaitBoard::own() {
  const std::scoped_lock lock(mutex_);
  std::vector<Wait> all;
  for (const auto& [group, waits] : own_) {
    all.insert(all.end(), waits.begin(), waits.end());
  }
  all.resize(std::min(all.size(), most_waits_told));
  return all;
}

void WaitBoard::note_wait(TimePoint from, TimePoint until) {
  constexpr Duration between_marks = std::chrono::seconds(10);
  const std::scoped_lock lock(mutex_);
  if (from - recent_.back().at > between_marks) {
    recent_ = {recent_.back(), {from, waited_}};
  }
  waited_ += until - from;
}

WaitBoard::Totals WaitBoard::totals() {
  const std::scoped_lock lock(mutex_);
  return {waited_, Clock::now() - start_.at};
}

WaitBoard::Totals WaitBoard::recent_totals() {
  const std::scoped_lock lock(mutex_);
  return {waited_ - recent_.front().waited, Clock::now() - recent_.front().at};
}

void WaitBoard::hear(int process, std::vector<Wait> waits) {
  const std::scoped_lock lock(mutex_);
  heard_[process] = {Clock::now(), std::move(waits)};
}

std::optional<std::vector<Wait>> WaitBoard::of(int process, TimePoint since) {
  const std::scoped_lock lock(mutex_);
  const auto found = heard_.find(process);
  return found != heard_.end() && found->second.at >= since ? std::optional(found->second.waits)
                                                            : std::nullopt;
}

}  // namespace hocket::detail
