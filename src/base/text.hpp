#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hocket::detail {

std::string_view trimmed(std::string_view text);

/// Trimmed and in lower case: the form in which typed names are compared.
std::string normalized(std::string_view text);

/// A whole decimal number with optional spaces around it.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// "250 ms", "1.5 s" or "10 min".
std::string describe_duration(std::chrono::nanoseconds duration);

/// "rank 3" or "ranks 0, 2, 5-9", from ascending ranks.
std::string describe_ranks(std::span<const int> ranks);

}  // namespace hocket::detail
