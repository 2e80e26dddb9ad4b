#include "rendezvous/variables.hpp"

#include <cstdlib>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace hocket::detail::meeting {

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

}  // namespace hocket::detail::meeting
