#pragma once

#include <cstdint>
#include <optional>
#include <string>

// A signature has room only for a digest of a reduction's function. Errors show the name if this
// process has used it too.

namespace hocket::detail {

std::uint32_t layout_of_function(const std::string& name, std::size_t item_bytes);
std::optional<std::string> name_of_function(std::uint32_t layout);

}  // namespace hocket::detail
