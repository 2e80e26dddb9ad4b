#include "net/handshake.hpp"

#include <utility>

namespace hocket::detail {

Handshake::Handshake(Role role, Credentials credentials, std::uint32_t version)
    : role_(role),
      credentials_(std::move(credentials)),
      own_{.version = version | (credentials_.encrypts ? encryption_bit : 0U),
           .name = credentials_.name} {
  random_bytes(own_.nonce.size()).copy(own_.nonce.data(), own_.nonce.size());
  if (role == Role::dialler) {
    output_ = encode(own_);
  }
}

std::string Handshake::take_output() { return std::exchange(output_, {}); }

std::size_t Handshake::wanted() const {
  if (state_ != State::under_way) {
    return 0;
  }
  return greeting_size + (input_.size() < greeting_size ? 0 : sizeof(Key)) - input_.size();
}

void Handshake::feed(std::string_view bytes) {
  if (bytes.empty() || wanted() == 0) {
    return;
  }
  input_ += bytes.substr(0, wanted());
  if (!encode(own_.magic).starts_with(std::string_view(input_).substr(0, own_.magic.size()))) {
    state_ = State::not_hocket;
  } else if (input_.size() == greeting_size) {
    read_greeting();
  } else if (input_.size() == greeting_size + sizeof(Key)) {
    read_proof();
  }
}

void Handshake::read_greeting() {
  theirs_ = *decode<Greeting>(input_);
  if (credentials_.fetch_key) {
    credentials_.key = credentials_.fetch_key();
  }
  output_ += role_ == Role::listener ? encode(own_)
                                     : encode(sign(credentials_.key, transcript_for(role_)));
}

void Handshake::read_proof() {
  const bool proved =
      is_signed(*decode<Key>(input_.substr(greeting_size)), credentials_.key,
                transcript_for(role_ == Role::dialler ? Role::listener : Role::dialler));
  const bool is_same_version = peer_version() == (own_.version & ~encryption_bit);
  state_ = is_same_version ? State::accepted : State::wrong_version;
  state_ = proved ? state_ : State::wrong_key;
  if (role_ == Role::listener) {
    // A blank proof lets the dialler report a wrong key, where a hang-up could mean anything.
    output_ += encode(proved ? sign(credentials_.key, transcript_for(role_)) : Key());
  }
}

std::string Handshake::transcript_for(Role speaker) const {
  return role_ == Role::dialler ? encode(speaker, own_, theirs_) : encode(speaker, theirs_, own_);
}

Key Handshake::session_key() const {
  return sign(credentials_.key, "session" + transcript_for(Role::dialler));
}

}  // namespace hocket::detail
