// A write to a stderr that nobody reads blocks for ever, and its mode is not ours to change. So
// each warning is written by a thread that the caller is free to leave behind.

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <future>

#include "base/errors.hpp"
#include "base/thread.hpp"

namespace hocket::detail {

namespace {

constexpr int most_unwritten = 8;
std::atomic<int> unwritten{0};

bool stderr_has_room() {
  pollfd state{.fd = STDERR_FILENO, .events = POLLOUT};
  return poll(&state, 1, 0) != 0;
}

void write_line(std::string_view line) {
  for (ssize_t written = 0; written >= 0 && !line.empty();
       line.remove_prefix(std::max(written, 0L))) {
    written = write(STDERR_FILENO, line.data(), line.size());
  }
}

}  // namespace

void warn(std::string_view message) noexcept {
  if (unwritten >= most_unwritten && !stderr_has_room()) {
    return;
  }
  const std::string line =
      fmt::format("{}{}\n", message.starts_with("hocket: ") ? "" : "hocket: ", message);
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> written = done->get_future();
  ++unwritten;
  const auto write_and_say_so = [line, done] {
    write_line(line);
    --unwritten;
    done->set_value();
  };
  try {
    start_helper_thread("hocket-warn", write_and_say_so).detach();
  } catch (const Error&) {
    stderr_has_room() ? write_and_say_so() : void(--unwritten);
    return;
  }
  for (int turn = 0; turn < 100; ++turn) {
    if (written.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready ||
        !stderr_has_room()) {
      return;
    }
  }
}

}  // namespace hocket::detail
