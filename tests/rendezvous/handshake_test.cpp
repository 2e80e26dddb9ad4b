#include "net/handshake.hpp"

#include "fixtures.hpp"

namespace hocket::test {
namespace {

using detail::Handshake;

/// Moves a byte at a time, the worst that TCP can do. Returns what the dialler said.
std::string converse(Handshake& dialler, Handshake& listener) {
  std::string said;
  for (int turn = 0; turn < 2; ++turn) {
    for (const char byte : dialler.take_output()) {
      said += byte;
      listener.feed({&byte, 1});
    }
    for (const char byte : listener.take_output()) {
      dialler.feed({&byte, 1});
    }
  }
  return said;
}

TEST(Handshake, BothSidesReachTheSameVerdict) {
  using enum Handshake::State;
  constexpr std::uint32_t ours = detail::protocol_version;
  for (const auto& [secret, version, verdict] : {std::tuple{"same", ours, accepted},
                                                 {"other", ours, wrong_key},
                                                 {"same", ours + 1, wrong_version},
                                                 {"other", ours + 1, wrong_key}}) {
    Handshake dialler(Handshake::Role::dialler, {detail::derive_key(secret)}, version);
    Handshake listener(Handshake::Role::listener, {detail::derive_key("same")});
    converse(dialler, listener);
    EXPECT_EQ(dialler.state(), verdict);
    EXPECT_EQ(listener.state(), verdict);
    EXPECT_EQ(listener.peer_version(), version);
  }
}

TEST(Handshake, TheWishToEncryptCannotBeStripped) {
  const detail::Key key = detail::derive_key("same");
  for (const bool is_stripped : {false, true}) {
    Handshake dialler(Handshake::Role::dialler, {key, true});
    Handshake listener(Handshake::Role::listener, {key, false});
    std::string greeting = dialler.take_output();
    greeting[11] = is_stripped ? '\0' : greeting[11];
    listener.feed(greeting);
    converse(dialler, listener);
    const auto verdict = is_stripped ? Handshake::State::wrong_key : Handshake::State::accepted;
    EXPECT_EQ(dialler.state(), verdict);
    EXPECT_EQ(listener.state(), verdict);
    EXPECT_EQ(listener.encrypts(), !is_stripped);
  }
}

TEST(Handshake, ARecordingProvesNothing) {
  const detail::Key key = detail::derive_key("same");
  Handshake dialler(Handshake::Role::dialler, {key});
  Handshake listener(Handshake::Role::listener, {key});
  Handshake later(Handshake::Role::listener, {key});
  for (const char byte : converse(dialler, listener)) {
    later.feed({&byte, 1});
  }
  EXPECT_EQ(later.state(), Handshake::State::wrong_key);
}

TEST(Handshake, AnEchoProvesNothing) {
  Handshake dialler(Handshake::Role::dialler, {detail::derive_key("same")});
  dialler.feed(dialler.take_output());
  dialler.feed(dialler.take_output());
  EXPECT_EQ(dialler.state(), Handshake::State::wrong_key);
}

}  // namespace
}  // namespace hocket::test
