#include <poll.h>

#include "base/wire.hpp"
#include "fixtures.hpp"
#include "net/acceptor.hpp"
#include "rendezvous/door.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

/// Rank 1 does `before` at the meeting's port and then joins, which must still work.
void expect_job_survives(const std::function<void()>& before) {
  run_processes({.count = 2, .environment = {{"HOCKET_SECRET", "ours"}}}, [&](int rank) {
    if (rank == 1) {
      before();
    }
    join_and_check();
  });
}

void say(const detail::Descriptor& socket, std::string_view bytes) {
  detail::meeting::send_all(socket.get(), bytes, detail::Clock::now() + 30s);
}

detail::Descriptor connect_with(const std::string& secret,
                                std::uint32_t version = detail::protocol_version) {
  detail::Descriptor socket = connect_when_open(master_port());
  const auto verdict =
      shake_hands(socket, {detail::Handshake::Role::dialler, door_credentials(secret), version});
  EXPECT_EQ(verdict, detail::Handshake::State::wrong_key);
  return socket;
}

TEST(Strangers, HealthChecksAndJunkAreDroppedUnanswered) {
  expect_job_survives([] {
    connect_when_open(master_port());
    for (const std::string& junk : {std::string("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"),
                                    std::string("\r\n"), std::string(50'000, '\xff')}) {
      const detail::Descriptor socket = connect_when_open(master_port());
      say(socket, junk);
      EXPECT_EQ(read_until_closed(socket), "");
    }
  });
}

TEST(Strangers, AWrongSecretIsDroppedWhateverVersionItClaims) {
  expect_job_survives([] {
    EXPECT_EQ(read_until_closed(connect_with("theirs")), "");
    EXPECT_EQ(read_until_closed(connect_with("theirs", 999)), "");
  });
}

TEST(Strangers, LongOrMalformedMessagesAreDroppedEvenWithTheSecret) {
  expect_job_survives([] {
    connect_when_open(master_port());
    for (const std::string& message :
         {detail::encode(UINT32_MAX), detail::encode(std::string("no application"))}) {
      const detail::Descriptor socket = detail::start_connecting(
          detail::meeting::local_door_at(detail::meeting::loopback_ips()[0], master_port()));
      EXPECT_EQ(shake_hands(socket, {detail::Handshake::Role::dialler, door_credentials("ours")}),
                detail::Handshake::State::accepted);
      say(socket, message);
      EXPECT_EQ(read_until_closed(socket), "");
    }
  });
}

TEST(Strangers, SilentConnectionsAreCappedAndKeepNoRankOut) {
  std::vector<detail::Descriptor> silent;
  expect_job_survives([&] {
    for (int count = 0; count < 2 * detail::Acceptor::most_strangers; ++count) {
      silent.push_back(connect_when_open(master_port()));
    }
    EXPECT_TRUE(detail::meeting::wait_until_ready(
        silent[0].get(), POLLIN, detail::Clock::now() + detail::Acceptor::longest_stay / 2));
  });
}

TEST(Strangers, ASilentConnectionIsDroppedInTheEnd) {
  expect_job_survives([] { EXPECT_EQ(read_until_closed(connect_when_open(master_port())), ""); });
}

}  // namespace
}  // namespace hocket::test
