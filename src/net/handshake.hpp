#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/wire.hpp"
#include "net/keys.hpp"

namespace hocket::detail {

struct Credentials {
  Key key{};
  bool encrypts = false;  ///< Over TCP, TLS follows the handshake if either end asks for it.
  /// What the listener calls itself, so that a dialler can tell a wrong key from a wrong place.
  std::uint64_t name = 0;
  /// In place of `key`, for one that is not worth having until somebody turns up.
  std::function<Key()> fetch_key{};

  void fields(auto& visit) { visit(key, encrypts, name); }
};

/// Mutual challenge and response, with no I/O of its own. Every message has a fixed size:
///
///     dialler  -> greeting (magic, protocol version, the listener's name, nonce)
///     listener -> greeting
///     dialler  -> proof
///     listener -> proof
///
/// A proof is a MAC over the speaker's role and both greetings. The listener proves nothing until
/// the dialler has, so a stranger who connects gets nothing to guess the key against. Versions are
/// compared last, so that only a member of the job can end it with `wrong_version`.
/// The version's top bit asks for encryption, so the proofs cover that too.
class Handshake {
 public:
  enum class Role : std::uint8_t { dialler, listener };
  enum class State { under_way, accepted, not_hocket, wrong_version, wrong_key };

  Handshake(Role role, Credentials credentials, std::uint32_t version = protocol_version);

  /// Bytes to send now. There may be some even after a refusal, to tell the other side why.
  std::string take_output();
  /// The most bytes that `feed` takes next, so that callers never read past the handshake.
  [[nodiscard]] std::size_t wanted() const;
  void feed(std::string_view bytes);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] Role role() const { return role_; }

  // Valid once the other side's greeting is in. After `wrong_key` they are only its claims.
  [[nodiscard]] std::uint32_t peer_version() const { return theirs_.version & ~encryption_bit; }
  [[nodiscard]] bool agrees_on_name() const { return theirs_.name == own_.name; }

  [[nodiscard]] bool encrypts() const {
    return ((own_.version | theirs_.version) & encryption_bit) != 0;
  }
  /// Once accepted: a key that only these two ends have, and for this connection alone.
  [[nodiscard]] Key session_key() const;

 private:
  static constexpr std::uint32_t encryption_bit = 1U << 31U;

  // It must never change, nor the proofs: they let ranks of different releases tell each other so.
  struct Greeting {
    std::array<char, 8> magic{'h', 'o', 'c', 'k', 'e', 't', '\r', '\n'};
    std::uint32_t version = 0;
    std::uint64_t name = 0;
    std::array<char, 12> nonce{};

    void fields(auto& visit) { visit(magic, version, name, nonce); }
  };
  static constexpr std::size_t greeting_size = 32;

  void read_greeting();
  void read_proof();
  [[nodiscard]] std::string transcript_for(Role speaker) const;

  Role role_;
  Credentials credentials_;
  State state_ = State::under_way;
  Greeting own_;
  Greeting theirs_;
  std::string input_;
  std::string output_;
};

}  // namespace hocket::detail
