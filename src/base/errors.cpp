#include "base/errors.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <ostream>
#include <system_error>

namespace hocket {

namespace {

constexpr std::string_view message_prefix = "hocket: ";

std::vector<int> ascending_without_repeats(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

}  // namespace

Error::Error(ErrorCode code, const std::string& message, std::vector<int> ranks)
    : std::runtime_error(message),
      code_(code),
      ranks_(std::make_shared<std::vector<int>>(ascending_without_repeats(std::move(ranks)))) {}

std::string_view to_string(ErrorCode code) noexcept {
  constexpr std::array<std::string_view, 8> names{"invalid_argument", "unsupported", "mismatch",
                                                  "peer_failed",      "timeout",     "aborted",
                                                  "rendezvous",       "system"};
  const auto index = static_cast<std::size_t>(code);
  return index < names.size() ? names[index] : "unknown";
}

std::ostream& operator<<(std::ostream& out, ErrorCode code) { return out << to_string(code); }

namespace detail {

Error make_error(ErrorCode code, std::string_view message, std::vector<int> ranks) {
  return {code, std::string(message_prefix).append(message), std::move(ranks)};
}

void throw_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw make_error(code, fmt::vformat(format, args));
}

std::string errno_text(int number) {
  const std::string text = std::generic_category().message(number);
  if (number == EFBIG) {
    return text + " (see `ulimit -f`)";
  }
  return number == EMFILE ? text + " (raise the hard limit of `ulimit -n`)" : text;
}

void fail_with_errno(std::string_view action) {
  const int number = errno;
  fail(ErrorCode::system, "cannot {}: {}", action, errno_text(number));
}

}  // namespace detail
}  // namespace hocket
