#include "base/text.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>

namespace hocket::detail {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string normalized(std::string_view text) {
  std::string result(trimmed(text));
  for (char& letter : result) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  text = trimmed(text);
  std::int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(end - text.size(), end, value);
  if (error != std::errc{} || stop != end) {
    return std::nullopt;
  }
  return value;
}

std::string describe_duration(std::chrono::nanoseconds duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  if (seconds < 1) {
    return fmt::format("{:.3g} ms", seconds * 1000);
  }
  return seconds < 120 ? fmt::format("{:.3g} s", seconds) : fmt::format("{:.4g} min", seconds / 60);
}

std::string describe_ranks(std::span<const int> ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0; first < ranks.size();) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) {
      ++last;
    }
    text += fmt::format("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last >= first + 2) {
      text += fmt::format("-{}", ranks[last]);
      first = last;
    }
    ++first;
  }
  return text;
}

}  // namespace hocket::detail
