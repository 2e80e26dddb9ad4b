#include "base/errors.hpp"
#include "net/tls.hpp"

namespace hocket::detail {

std::unique_ptr<Tls> Tls::start(int /*socket*/, Handshake::Role /*role*/, const Key& /*key*/,
                                std::uint64_t /*records_per_key*/) {
  return nullptr;
}

void Tls::check_available() {
  fail(ErrorCode::unsupported,
       "HOCKET_ENCRYPT is on, but this build has no TLS; install OpenSSL's headers (libssl-dev) "
       "and build again, or use the wheel");
}

std::string Tls::explain_latest_failure() { return "this build has no TLS"; }

}  // namespace hocket::detail
