#include "net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <string>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

/// A system call for each record would cost more than the cipher does. These fit the largest
/// packet.
constexpr std::size_t batch_bytes = 3 * Tls::longest_record;
constexpr const char* cipher_name = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> cipher_id{0x13, 0x01};
constexpr std::array<unsigned char, 6> key_name{'h', 'o', 'c', 'k', 'e', 't'};

/// The reasons for which two ends that nobody meddles with can fail to agree.
constexpr std::array matters_of_policy{SSL_R_NO_PROTOCOLS_AVAILABLE,
                                       SSL_R_NO_CIPHERS_AVAILABLE,
                                       SSL_R_NO_SHARED_CIPHER,
                                       SSL_R_NO_SHARED_GROUPS,
                                       SSL_R_NO_SUITABLE_GROUPS,
                                       SSL_R_NO_SUITABLE_KEY_SHARE,
                                       SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM,
                                       SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS,
                                       SSL_R_UNSUPPORTED_PROTOCOL,
                                       SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE,
                                       SSL_R_TLSV1_ALERT_INSUFFICIENT_SECURITY,
                                       SSL_R_TLSV1_ALERT_INTERNAL_ERROR,
                                       SSL_R_TLSV1_ALERT_PROTOCOL_VERSION};

std::atomic<unsigned long> latest_tls_error{0};

/// Whether the protocol found fault with what it was sent.
bool shows_tampering(unsigned long error) {
  return ERR_GET_LIB(error) == ERR_LIB_SSL && !ERR_COMMON_ERROR(error) &&
         std::ranges::count(matters_of_policy, ERR_GET_REASON(error)) == 0;
}

std::string describe_tls_error(unsigned long error) {
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : fmt::format("error {:#x}", error);
}

class OpenSslTls final : public Tls {
 public:
  OpenSslTls(int socket, const Key& key, std::uint64_t records_per_key)
      : socket_(socket), key_(key), records_per_key_(records_per_key) {}

  /// Never freed, and OpenSSL is told not to clean up: the network thread may outlive `main`.
  static SSL_CTX* context() {
    static SSL_CTX* const made = make_context();
    return made;
  }

  bool open(Handshake::Role role) {
    static const BIO_METHOD* const method = make_socket_method();
    ssl_.reset(context() != nullptr && method != nullptr ? SSL_new(context()) : nullptr);
    BIO* const bio = ssl_ ? BIO_new(method) : nullptr;
    if (bio == nullptr) {
      return false;
    }
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    if (role == Handshake::Role::dialler) {
      // No certificate is trusted, and the listener has none. So only the key can vouch for either.
      SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
      SSL_set_connect_state(ssl_.get());
    } else {
      SSL_set_accept_state(ssl_.get());
    }
    return true;
  }

  ssize_t shake_hands() override {
    const ssize_t result = attempt([&] { return SSL_do_handshake(ssl_.get()); });
    const int reason = errno;
    if (!flush() && result > 0) {
      return -1;
    }
    errno = reason;
    return result;
  }

  ssize_t send(Bytes head, Bytes body) override {
    ssize_t total = 0;
    while (!head.empty() || !body.empty()) {
      if ((sealed_for_ == 0 && !seal_batch(head, body)) ||
          !flush(sealed_for_ < head.size() + body.size() ? MSG_MORE : 0)) {
        return total > 0 ? total : -1;
      }
      skip(sealed_for_, head, body);
      total += static_cast<ssize_t>(std::exchange(sealed_for_, 0));
    }
    return total;
  }

  ssize_t receive(void* bytes, std::size_t most) override {
    std::size_t total = 0;
    while (total < most) {
      const ssize_t got = attempt([&] {
        return SSL_read(ssl_.get(), static_cast<std::byte*>(bytes) + total, capped(most - total));
      });
      if (got <= 0) {
        return total > 0 ? static_cast<ssize_t>(total) : got;
      }
      total += got;
    }
    return static_cast<ssize_t>(total);
  }

 private:
  static int capped(std::size_t size) { return static_cast<int>(std::min(size, longest_record)); }
  static OpenSslTls& owner_of(BIO* bio) { return *static_cast<OpenSslTls*>(BIO_get_data(bio)); }

  static void skip(std::size_t count, Bytes& head, Bytes& body) {
    const std::size_t of_head = std::min(count, head.size());
    head = head.subspan(of_head);
    body = body.subspan(count - of_head);
  }

  bool seal_batch(Bytes head, Bytes body) {
    std::array<std::byte, 1024> joined;  // So that a short message is one record.
    if (!body.empty() && head.size() + body.size() <= joined.size()) {
      head = {joined.begin(),
              std::ranges::copy(body, std::ranges::copy(head, joined.begin()).out).out};
      body = {};
    }
    while (sealed_for_ < batch_bytes && !(head.empty() && body.empty())) {
      const Bytes next = head.empty() ? body : head;
      // OpenSSL never changes keys by itself, and a long job would wear one out.
      if (++records_ % records_per_key_ == 0) {
        SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
      }
      const ssize_t taken =
          attempt([&] { return SSL_write(ssl_.get(), next.data(), capped(next.size())); });
      if (taken <= 0) {
        return false;
      }
      skip(taken, head, body);
      sealed_for_ += taken;
    }
    return true;
  }

  /// Says whether all that was sealed has gone, and otherwise sets errno.
  bool flush(int flags = 0) {
    while (flushed_ < sealed_.size()) {
      const ssize_t sent =
          ::send(socket_, &sealed_[flushed_], sealed_.size() - flushed_, MSG_NOSIGNAL | flags);
      if (sent < 0) {
        return false;
      }
      flushed_ += sent;
    }
    sealed_.clear();
    flushed_ = 0;
    return true;
  }

  static SSL_CTX* make_context() {
    start_openssl();
    SSL_CTX* const made = SSL_CTX_new(TLS_method());
    if (made == nullptr || SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_max_proto_version(made, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(made, cipher_name) != 1 || SSL_CTX_set_num_tickets(made, 0) != 1) {
      SSL_CTX_free(made);
      return nullptr;
    }
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(made, 1);
    SSL_CTX_set_default_read_buffer_len(made, 4 * (longest_record + 256));
    SSL_CTX_set_psk_use_session_callback(made, [](SSL* ssl, const EVP_MD*, const unsigned char** id,
                                                  std::size_t* length, SSL_SESSION** session) {
      *id = key_name.data();
      *length = key_name.size();
      return make_session(ssl, session);
    });
    SSL_CTX_set_psk_find_session_callback(
        made, [](SSL* ssl, const unsigned char*, std::size_t, SSL_SESSION** session) {
          return make_session(ssl, session);
        });
    return made;
  }

  static int make_session(SSL* ssl, SSL_SESSION** result) {
    const Key& key = owner_of(SSL_get_rbio(ssl)).key_;
    SSL_SESSION* const session = SSL_SESSION_new();
    if (session == nullptr || SSL_SESSION_set1_master_key(session, key.data(), key.size()) != 1 ||
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, cipher_id.data())) != 1 ||
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) != 1) {
      SSL_SESSION_free(session);
      return 0;
    }
    *result = session;
    return 1;
  }

  static BIO_METHOD* make_socket_method() {
    BIO_METHOD* const method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "hocket");
    if (method == nullptr) {
      return nullptr;
    }
    BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int size) {
      owner_of(bio).sealed_.append(bytes, size);
      return size;
    });
    BIO_meth_set_read(method, [](BIO* bio, char* bytes, int most) {
      BIO_clear_retry_flags(bio);
      const ssize_t got = ::recv(owner_of(bio).socket_, bytes, most, 0);
      if (got > 0) {
        return static_cast<int>(got);
      }
      // The kernel tells of a reset once, and that may be in a call that returns data.
      OpenSslTls& tls = owner_of(bio);
      tls.ending_ = got < 0 && errno != EAGAIN && errno != EINTR ? errno : tls.ending_;
      tls.socket_error_ = got < 0 ? errno : tls.ending_;
      BIO_set_retry_read(bio);  // Even at the end, which OpenSSL would take for an attack.
      return -1;
    });
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }

  ssize_t attempt(const auto& call) {
    if (!has_failed_) {
      if (ERR_peek_error() != 0) {  // Another user's of this thread. Clearing is slow.
        ERR_clear_error();
      }
      socket_error_ = EAGAIN;
      if (const int result = call(); result > 0) {
        return result;
      }
      if (const unsigned long error = ERR_peek_last_error(); error != 0) {
        latest_tls_error = error;
        has_failed_ = true;
        ERR_clear_error();
        flush();                     // The alert, which tells the other end.
        shutdown(socket_, SHUT_RD);  // Wakes whoever waits for more.
      }
    }
    errno = has_failed_ ? EBADMSG : socket_error_;
    return errno == 0 ? 0 : -1;
  }

  int socket_;
  Key key_;
  std::uint64_t records_per_key_;
  std::uint64_t records_ = 0;
  std::string sealed_;
  std::size_t flushed_ = 0;  ///< Of that.
  std::size_t sealed_for_ =
      0;                  ///< The bytes that it stands for, which count as sent once it has gone.
  int socket_error_ = 0;  ///< Zero at the end of the stream.
  int ending_ = 0;
  bool has_failed_ = false;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{nullptr, SSL_free};
};

}  // namespace

std::unique_ptr<Tls> Tls::start(int socket, Handshake::Role role, const Key& key,
                                std::uint64_t records_per_key) {
  auto tls = std::make_unique<OpenSslTls>(socket, key, records_per_key);
  if (tls->open(role)) {
    return tls;
  }
  latest_tls_error = ERR_peek_last_error();
  return nullptr;
}

std::string Tls::explain_latest_failure() {
  const unsigned long error = latest_tls_error;
  return shows_tampering(error)
             ? "encrypted bytes were altered on the way"
             : "OpenSSL at one end or the other could not go on: " + describe_tls_error(error);
}

}  // namespace hocket::detail
