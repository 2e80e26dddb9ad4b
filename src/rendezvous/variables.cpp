#include "rendezvous/variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::detail::meeting {

namespace {

constexpr std::string_view variable_prefix = "HOCKET_";
constexpr auto known_variables = std::to_array<std::string_view>(
    {"CHANNEL", "ENCRYPT", "HOST_TIMEOUT", "INIT_METHOD", "INTERFACE", "PORT_RANGE", "REPLACE_GLOO",
     "SECRET", "THREADS", "TIMEOUT", "TRACE"});
/// How those begin that serve the build, the tests or hocket itself.
constexpr auto other_variables = std::to_array<std::string_view>(
    {"ANNOUNCED_BY", "DEBIAN_MIRROR", "DIR", "ROOT", "RUN_DESK", "TEST_", "TOOLCHAIN", "VERSION"});

std::size_t edits_between(std::string_view from, std::string_view to) {
  std::vector<std::size_t> edits(to.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = edits[0]++;
    for (std::size_t at = 1; at <= to.size(); ++at) {
      const std::size_t replacing =
          std::exchange(diagonal, edits[at]) + (letter == to[at - 1] ? 0 : 1);
      edits[at] = std::min({replacing, edits[at] + 1, edits[at - 1] + 1});
    }
  }
  return edits.back();
}

}  // namespace

void Given::reject(std::string_view expected) const {
  if (text.empty()) {
    refuse("{} is not set; expected {}", name, expected);
  }
  refuse("{} is \"{}\"; expected {}", name, text, expected);
}

int Given::integer(int lowest, int highest) const {
  const std::optional<std::int64_t> value = parse_integer(text);
  if (!value || *value < lowest || *value > highest) {
    reject(fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int>(*value);
}

Given variable(const char* name) {
  const char* value = std::getenv(name);
  return {name, std::string(trimmed(value == nullptr ? "" : value))};
}

Given option_or_variable(std::string_view option_name, std::string_view option, const char* name) {
  Given given{fmt::format("Options::{}", option_name), std::string(trimmed(option))};
  return given ? given : variable(name);
}

void warn_of_unknown_variables() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    // Kubernetes sets some for each service, and one may be called hocket.
    const auto is_in_text = [&](const char* part) {
      return text.find(part) != std::string_view::npos;
    };
    if (!text.starts_with(variable_prefix) ||
        std::ranges::any_of(std::array{"_SERVICE_", "_TCP", "PORT=tcp:"}, is_in_text)) {
      continue;
    }
    const std::string_view name = text.substr(0, text.find('=')).substr(variable_prefix.size());
    if (std::ranges::count(known_variables, name) == 0 &&
        std::ranges::none_of(other_variables,
                             [&](auto other) { return name.starts_with(other); })) {
      const std::string_view nearest = std::ranges::min(known_variables, {}, [&](auto known) {
        return edits_between(normalized(name), normalized(known));
      });
      warn(fmt::format("{0}{1} is set, but has no effect; the nearest name that does is {0}{2}",
                       variable_prefix, name, nearest));
    }
  }
}

}  // namespace hocket::detail::meeting
