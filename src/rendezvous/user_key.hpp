#pragma once

#include <cstddef>
#include <string>

namespace hocket::detail::meeting {

/// Anything shorter could be guessed from a recorded handshake.
inline constexpr std::size_t shortest_key = 16;

std::string user_key_path();

/// What stands in for HOCKET_SECRET between hosts: the text of that file, which is made on first
/// use. Throws if it cannot be had, or if others could know it.
std::string user_key();

/// Lines on how to share a key.
std::string advise_on_keys();

}  // namespace hocket::detail::meeting
