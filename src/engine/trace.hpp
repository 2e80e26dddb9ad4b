#pragma once

#include <mutex>
#include <string>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "engine/operation.hpp"
#include "mesh/members.hpp"

namespace hocket::detail {

/// Writes a timeline in the Chrome trace format, which Perfetto opens: a track per rank, and in it
/// a row per group. Ranks that share the folder add to one file, under a lock, and leave it valid
/// JSON each time, so it survives their death. Thread-safe.
class Trace {
 public:
  /// Throws `system` if the file cannot be made.
  Trace(const std::string& folder, const Roster& roster);
  ~Trace();

  /// Counts suspensions too, so that ranks stay lined up.
  static TimePoint now() { return std::chrono::steady_clock::now(); }

  /// Returns the group's row.
  int add_group(const std::string& name);
  void record(int row, const Operation& operation, TimePoint start, TimePoint end);
  void flush();

 private:
  void add(const std::string& event);
  void write_out();

  std::string path_;
  Descriptor file_;
  int track_;
  std::string name_;
  Duration epoch_offset_;  ///< From the steady clock to one that hosts share.
  std::mutex mutex_;
  std::string unwritten_;
  int rows_ = 0;
  std::uint64_t async_events_ = 0;
};

}  // namespace hocket::detail
