// conda-forge's fmt has no static library, and using it header-only doubles the time of the build.

#include <fmt/format-inl.h>

// Its headers declare these `extern`.
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
