#include "net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <string>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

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
    return attempt([&] { return SSL_do_handshake(ssl_.get()); });
  }

  ssize_t send(const void* bytes, std::size_t size, bool more_follows) override {
    send_flags_ = MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0);
    const ssize_t sent = attempt([&] { return SSL_write(ssl_.get(), bytes, capped(size)); });
    if (sent > 0 && ++records_ >= records_per_key_) {
      change_key();
    }
    return sent;
  }

  ssize_t receive(void* bytes, std::size_t most) override {
    return attempt([&] { return SSL_read(ssl_.get(), bytes, capped(most)); });
  }

 private:
  static int capped(std::size_t size) { return static_cast<int>(std::min(size, longest_record)); }
  static OpenSslTls& owner_of(BIO* bio) { return *static_cast<OpenSslTls*>(BIO_get_data(bio)); }

  /// OpenSSL never does so by itself, and a long job would wear a key out. It reads nothing until
  /// its notice has gone, so two ends with full sockets would wait for each other.
  void change_key() {
    pollfd room{.fd = socket_, .events = POLLOUT};
    if (poll(&room, 1, 0) == 1 && SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) {
      records_ = 0;
      shake_hands();
    }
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
    SSL_CTX_set_default_read_buffer_len(made, 4 * longest_record);
    SSL_CTX_set_mode(made, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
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

  /// OpenSSL's own way of writing to a socket raises SIGPIPE.
  static BIO_METHOD* make_socket_method() {
    BIO_METHOD* const method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "hocket");
    if (method == nullptr) {
      return nullptr;
    }
    BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int size) {
      const OpenSslTls& tls = owner_of(bio);
      return note(bio, BIO_FLAGS_WRITE, ::send(tls.socket_, bytes, size, tls.send_flags_));
    });
    BIO_meth_set_read(method, [](BIO* bio, char* bytes, int most) {
      return note(bio, BIO_FLAGS_READ, ::recv(owner_of(bio).socket_, bytes, most, 0));
    });
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }

  /// OpenSSL is told to try again even when the socket has ended. Otherwise a failed write would
  /// keep it from reading the peer's last words.
  static int note(BIO* bio, int direction, ssize_t result) {
    BIO_clear_retry_flags(bio);
    if (result > 0) {
      return static_cast<int>(result);
    }
    owner_of(bio).socket_error_ = result < 0 ? errno : 0;
    BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return -1;
  }

  ssize_t attempt(const auto& call) {
    if (!has_failed_) {
      ERR_clear_error();
      socket_error_ = EAGAIN;
      if (const int result = call(); result > 0) {
        return result;
      }
      if (const unsigned long error = ERR_peek_last_error(); error != 0) {
        latest_tls_error = error;
        has_failed_ = true;
      }
      ERR_clear_error();
    }
    if (has_failed_) {
      shutdown(socket_, SHUT_RD);  // Wakes whoever waits for more.
    }
    errno = has_failed_ ? EBADMSG : socket_error_;
    return errno == 0 ? 0 : -1;
  }

  int socket_;
  Key key_;
  std::uint64_t records_per_key_;
  std::uint64_t records_ = 0;
  int send_flags_ = MSG_NOSIGNAL;
  int socket_error_ = 0;  ///< Zero at the end of the stream.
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
