#pragma once

#include <poll.h>

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace hocket::cli {

struct Pipe {
  detail::Descriptor read_end;
  detail::Descriptor write_end;
};

/// Both ends close on exec. Throws `system`.
Pipe open_pipe();

/// Carries the ranks' output to ours, in whole lines unless one is left
/// unfinished for a moment, as a prompt is. Without tags it adds nothing. It never blocks, so a
/// reader that stalls holds back the ranks but not the launcher, which must go on answering
/// signals.
class Relay {
 public:
  /// Returns where a rank should write what belongs on `destination`. If that is a terminal then so
  /// is the result, so that the rank's C library does not hold lines back.
  detail::Descriptor add_source(int destination, std::string tag);
  /// Queues a line of the launcher's own for stderr.
  void say(std::string_view message);

  /// What `transfer` would next need to be ready.
  [[nodiscard]] std::vector<pollfd> interests() const;
  /// Moves what it can, given `interests()` after a poll.
  void transfer(const std::vector<pollfd>& polled);
  /// Takes what the ranks have written so far.
  void drain();
  /// Drains and closes every source.
  void close_sources();

  /// Whether `transfer` should be called again soon, though nothing is ready.
  [[nodiscard]] bool holds_text_back() const;
  [[nodiscard]] bool all_written() const { return queue_.empty(); }
  /// Zero, or the errno of the first write that failed.
  [[nodiscard]] int write_error() const { return write_error_; }

 private:
  struct Source {
    detail::Descriptor input;
    int destination = 0;
    std::string tag;
    std::string unfinished;
    detail::TimePoint unfinished_since;
  };
  struct Text {
    int destination = 0;
    std::string bytes;
    std::size_t written = 0;
  };

  bool read_from(Source& source);
  void queue_lines(Source& source);
  void queue(const Source& source, std::string_view text);
  void release_unfinished(Source& source);
  void close(Source& source);
  void write_queued();

  std::deque<Source> sources_;
  std::map<int, const Source*> open_lines_;  // By destination: whose line has not ended there.
  std::deque<Text> queue_;                   // One for both streams, which may be the same file.
  int write_error_ = 0;
};

}  // namespace hocket::cli
