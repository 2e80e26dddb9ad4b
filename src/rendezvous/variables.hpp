#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hocket::detail::meeting {

/// A value as the user gave it, with the name to use when it must be refused.
struct Given {
  std::string name;
  std::string text;  ///< Trimmed. An empty variable counts as one that is not set.

  explicit operator bool() const { return !text.empty(); }

  /// Throws `invalid_argument`, with the name, the text and what was `expected`.
  [[noreturn]] void reject(std::string_view expected) const;
  /// The text as a number from `lowest` to `highest`; anything else is rejected.
  [[nodiscard]] int integer(int lowest, int highest) const;
};

Given variable(const char* name);

/// `Options::<option_name>` if it holds anything, and otherwise the variable.
Given option_or_variable(std::string_view option_name, std::string_view option, const char* name);

/// Names the nearest known variable for each other that begins with HOCKET_.
void warn_of_unknown_variables();

}  // namespace hocket::detail::meeting
