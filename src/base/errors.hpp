#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hocket/error.hpp"

namespace hocket::detail {

/// fmt 10 added `get()`, and fmt 12.2 deprecated the conversion.
template <class FormatString>
fmt::string_view text_of(const FormatString& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

/// An Error whose text is `message` behind the library's prefix.
Error make_error(ErrorCode code, std::string_view message, std::vector<int> ranks = {});

[[noreturn]] void throw_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw_formatted(code, text_of(format), fmt::make_format_args(args...));
}

/// Throws `invalid_argument`.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<Args...> format,
                                                   Args&&... args) {
  throw_formatted(ErrorCode::invalid_argument, text_of(format), fmt::make_format_args(args...));
}

/// Throws `system`, as "cannot <action>: <errno's text>".
[[noreturn]] void fail_with_errno(std::string_view action);

std::string errno_text(int number);

/// Writes one whole line to stderr, behind the library's prefix.
void warn(std::string_view message) noexcept;

}  // namespace hocket::detail
