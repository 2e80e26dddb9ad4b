#include "cli/relay.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/errors.hpp"

namespace hocket::cli {

namespace {

using detail::Descriptor;

constexpr std::size_t read_size = 64 << 10;
constexpr std::size_t longest_whole_line = 4 << 20;
constexpr std::size_t longest_prompt = 1024;
constexpr std::chrono::milliseconds longest_hold{250};
constexpr std::size_t largest_pipe = 1 << 20;

std::optional<Pipe> open_terminal_like(int original) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Pipe pipe{.read_end = Descriptor::open([] { return posix_openpt(flags); })};
  if (!pipe.read_end || unlockpt(pipe.read_end.get()) != 0) {
    return std::nullopt;
  }
  pipe.write_end = Descriptor::open([&] { return ioctl(pipe.read_end.get(), TIOCGPTPEER, flags); });
  termios modes{};
  if (tcgetattr(pipe.write_end.get(), &modes) != 0) {
    return std::nullopt;
  }
  cfmakeraw(&modes);
  tcsetattr(pipe.write_end.get(), TCSANOW, &modes);
  if (winsize window{}; ioctl(original, TIOCGWINSZ, &window) == 0) {
    ioctl(pipe.write_end.get(), TIOCSWINSZ, &window);
  }
  return pipe;
}

/// Zero if `text` holds no whole line. A lone carriage return ends one, for progress bars.
std::size_t first_line_length(std::string_view text) {
  for (std::size_t length = 1; length <= text.size(); ++length) {
    const char last = text[length - 1];
    if (last == '\n' || (last == '\r' && length < text.size() && text[length] != '\n')) {
      return length;
    }
  }
  return text.size() > longest_whole_line ? text.size() : 0;
}

}  // namespace

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    detail::fail_with_errno("open a pipe to a rank");
  }
  return {Descriptor::open([&] { return ends[0]; }), Descriptor::open([&] { return ends[1]; })};
}

Descriptor Relay::add_source(int destination, std::string tag) {
  std::optional<Pipe> pipe =
      isatty(destination) != 0 ? open_terminal_like(destination) : std::nullopt;
  if (!pipe) {
    pipe = open_pipe();
  }
  fcntl(pipe->read_end.get(), F_SETFL, O_NONBLOCK);
  sources_.push_back({std::move(pipe->read_end), destination, std::move(tag)});
  return std::move(pipe->write_end);
}

void Relay::say(std::string_view message) {
  const bool is_mid_line = open_lines_.erase(STDERR_FILENO) > 0;
  queue_.push_back(
      {STDERR_FILENO, fmt::format("{}hocket run: {}\n", is_mid_line ? "\n" : "", message)});
}

bool Relay::holds_text_back() const {
  return std::ranges::any_of(sources_,
                             [](const Source& source) { return !source.unfinished.empty(); });
}

std::vector<pollfd> Relay::interests() const {
  if (!queue_.empty()) {
    return {{.fd = queue_.front().destination, .events = POLLOUT}};
  }
  std::vector<pollfd> wanted;
  wanted.reserve(sources_.size());
  for (const Source& source : sources_) {
    wanted.push_back({.fd = source.input.get(), .events = POLLIN});
  }
  return wanted;
}

void Relay::transfer(const std::vector<pollfd>& polled) {
  for (std::size_t index = 0; index < polled.size(); ++index) {
    if (polled[index].events == POLLIN && polled[index].revents != 0) {
      read_from(sources_[index]);
    }
  }
  for (Source& source : sources_) {
    // The rest of a line may have been waiting for us.
    if (!source.unfinished.empty() && source.unfinished.size() <= longest_prompt &&
        !polled.empty() && polled.front().events == POLLIN &&
        detail::Clock::now() - source.unfinished_since > longest_hold && !read_from(source)) {
      release_unfinished(source);
    }
  }
  write_queued();
}

void Relay::drain() {
  for (Source& source : sources_) {
    // Bounded, because the writer may still be running.
    std::size_t reads_left = largest_pipe / read_size;
    while (reads_left-- > 0 && source.input && read_from(source)) {
    }
  }
}

void Relay::close_sources() {
  drain();
  for (Source& source : sources_) {
    close(source);
  }
}

bool Relay::read_from(Source& source) {
  std::array<char, read_size> bytes;
  const ssize_t count = read(source.input.get(), bytes.data(), bytes.size());
  if (count > 0) {
    source.unfinished_since =
        source.unfinished.empty() ? detail::Clock::now() : source.unfinished_since;
    source.unfinished.append(bytes.data(), count);
    queue_lines(source);
  } else if (count == 0 || errno != EAGAIN) {
    close(source);
  }
  return count > 0;
}

void Relay::queue(const Source& source, std::string_view text) {
  if (queue_.empty() || queue_.back().destination != source.destination) {
    queue_.push_back({source.destination});
  }
  std::string& bytes = queue_.back().bytes;
  const auto open = open_lines_.extract(source.destination);
  if (!source.tag.empty() && (!open || open.mapped() != &source)) {
    bytes.append(open ? "\n" : "").append(source.tag);
  }
  bytes += text;
  if (!text.ends_with('\n') && !text.ends_with('\r')) {
    open_lines_[source.destination] = &source;
  }
}

void Relay::queue_lines(Source& source) {
  std::string_view rest = source.unfinished;
  while (const std::size_t length = first_line_length(rest)) {
    queue(source, rest.substr(0, length));
    rest.remove_prefix(length);
  }
  source.unfinished_since =
      rest.size() < source.unfinished.size() ? detail::Clock::now() : source.unfinished_since;
  source.unfinished.erase(0, source.unfinished.size() - rest.size());
}

void Relay::release_unfinished(Source& source) {
  if (!source.unfinished.empty()) {
    queue(source, std::exchange(source.unfinished, {}));
  }
}

void Relay::close(Source& source) {
  release_unfinished(source);
  if (!source.tag.empty() && open_lines_.contains(source.destination) &&
      open_lines_[source.destination] == &source) {
    queue(source, "\n");
  }
  source.input = {};
}

// Our streams are shared with the shell, so they may not be made non-blocking. Instead each write
// is no more than a writable pipe is sure to take.
void Relay::write_queued() {
  while (!queue_.empty()) {
    Text& text = queue_.front();
    pollfd destination{.fd = text.destination, .events = POLLOUT};
    if (poll(&destination, 1, 0) <= 0) {
      return;
    }
    const std::string_view piece = std::string_view(text.bytes).substr(text.written, PIPE_BUF);
    const ssize_t count = write(text.destination, piece.data(), piece.size());
    if (count < 0 && errno == EAGAIN) {
      return;
    }
    if (count < 0 && write_error_ == 0) {
      write_error_ = errno;
    }
    text.written += std::max<ssize_t>(count, 0);
    if (count < 0 || text.written == text.bytes.size()) {
      queue_.pop_front();
    }
  }
}

}  // namespace hocket::cli
