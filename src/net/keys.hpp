#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hocket::detail {

/// What a connection must prove that it knows.
using Key = std::array<std::uint8_t, 32>;

/// A key that depends on all of `material` and reveals none of it.
Key derive_key(std::string_view material);
std::uint64_t digest_of(std::string_view text);
Key random_key();

/// What only those who know `key` can make of `message`.
Key sign(const Key& key, std::string_view message);
bool is_signed(const Key& signature, const Key& key, std::string_view message);

/// Unpredictable bytes, up to 256.
std::string random_bytes(std::size_t count);

/// Two lower-case digits for each byte, and the way back.
std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view digits);

/// Must precede any other use of OpenSSL.
void start_openssl();

}  // namespace hocket::detail
