#include "net/keys.hpp"

#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <span>

#include "base/errors.hpp"
#include "base/exit.hpp"
#include "base/wire.hpp"

namespace hocket::detail {

namespace {

std::atomic<bool> has_used_openssl = false;

#ifdef HOCKET_HAS_OWN_OPENSSL  // Its idea of where a configuration lies is the build machine's.
constexpr std::uint64_t openssl_options = OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG;
#else
constexpr std::uint64_t openssl_options = OPENSSL_INIT_NO_ATEXIT;

// Groups outlast the program's exit handlers, so OpenSSL must not clean up in one. If the program
// has started it before loading us, that cannot be helped, and the groups close first.
[[gnu::constructor(101)]] void keep_openssl_through_exit() {
  OPENSSL_init_crypto(openssl_options, nullptr);
  on_exit(
      [](int status, void* /*unused*/) {
        if (has_used_openssl) {
          run_exit_handler(status);
        }
      },
      nullptr);
}
#endif

const unsigned char* as_unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

void require_digest(const unsigned char* result) {
  if (result == nullptr) {
    fail(ErrorCode::unsupported, "{} offers no SHA-256 here; check its configuration",
         OpenSSL_version(OPENSSL_VERSION));
  }
}

}  // namespace

void start_openssl() {
  OPENSSL_init_crypto(openssl_options, nullptr);
  has_used_openssl = true;
}

Key derive_key(std::string_view material) {
  start_openssl();
  Key key{};
  require_digest(SHA256(as_unsigned(material), material.size(), key.data()));
  return key;
}

std::uint64_t digest_of(std::string_view text) {
  return std::bit_cast<std::array<std::uint64_t, 4>>(derive_key(text)).front();
}

Key random_key() { return *decode<Key>(random_bytes(sizeof(Key))); }

Key sign(const Key& key, std::string_view message) {
  start_openssl();
  Key signature{};
  require_digest(HMAC(EVP_sha256(), key.data(), sizeof key, as_unsigned(message), message.size(),
                      signature.data(), nullptr));
  return signature;
}

bool is_signed(const Key& signature, const Key& key, std::string_view message) {
  return CRYPTO_memcmp(signature.data(), sign(key, message).data(), sizeof signature) == 0;
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (getentropy(bytes.data(), count) != 0) {
    fail_with_errno("get random bytes");
  }
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(std::span(as_unsigned(bytes), bytes.size()), ""));
}

std::optional<std::string> from_hex(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    std::uint8_t byte = 0;
    const char* end = digits.data() + 2;
    if (std::from_chars(end - 2, end, byte, 16).ptr != end) {
      break;
    }
    bytes += static_cast<char>(byte);
  }
  return digits.empty() ? std::optional(bytes) : std::nullopt;
}

}  // namespace hocket::detail
