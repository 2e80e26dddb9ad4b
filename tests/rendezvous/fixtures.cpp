#include "fixtures.hpp"

#include <poll.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/wire.hpp"
#include "rendezvous/door.hpp"
#include "rendezvous/stream.hpp"
#include "support/shared.hpp"

namespace hocket::test {

namespace meeting = detail::meeting;

namespace {

detail::TimePoint generously() { return detail::Clock::now() + 30s; }

void exchange_greetings(const detail::Roster& roster, const detail::Descriptor& listener,
                        bool over_unix) {
  const auto greeting_for = [&](int rank) { return detail::encode(roster.keys.job(), rank); };
  int expected = 0;
  for (int rank = 0; rank < std::ssize(roster.peers); ++rank) {
    const detail::Peer& peer = roster.peers[rank];
    if (!over_unix || peer.host == roster.peers[roster.rank].host) {
      const detail::SocketAddress& address = over_unix ? peer.unix_address : peer.tcp_address;
      const detail::Descriptor socket = meeting::dial(address, generously());
      ASSERT_TRUE(socket) << "cannot reach rank " << rank << " at " << address.to_string();
      meeting::send_all(socket.get(), greeting_for(rank), generously());
      ++expected;
    }
  }
  for (; expected > 0; --expected) {
    ASSERT_TRUE(meeting::wait_until_ready(listener.get(), POLLIN, generously()));
    EXPECT_EQ(read_until_closed(detail::accept_from(listener)), greeting_for(roster.rank));
  }
}

}  // namespace

detail::Roster join(Options options) {
  options.timeout = options.timeout.value_or(30s);
  meeting::Participant self = meeting::make_participant(options, detail::resolve_settings(options));
  return detail::meet(options, self).roster;
}

detail::Roster join_and_check(const Options& options) {
  detail::Roster roster = join(options);
  EXPECT_EQ(roster.peers.at(roster.rank).pid, getpid());
  exchange_greetings(roster, roster.listeners.tcp.front(), false);
  exchange_greetings(roster, roster.listeners.local, true);
  return roster;
}

void expect_failure(const std::function<void()>& call, ErrorCode code,
                    const std::vector<int>& ranks,
                    std::initializer_list<std::string_view> phrases) {
  try {
    call();
    ADD_FAILURE() << "expected " << code << " about " << *phrases.begin();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    EXPECT_EQ(error.code(), code) << message;
    EXPECT_EQ(error.ranks(), ranks) << message;
    for (const std::string_view phrase : phrases) {
      EXPECT_NE(message.find(phrase), std::string_view::npos)
          << '"' << phrase << "\" is not in: " << message;
    }
  }
}

detail::Descriptor connect_when_open(int port) {
  detail::Descriptor socket;
  wait_until([&] {
    socket = meeting::dial(meeting::loopback_ips()[0].at(port), generously());
    return static_cast<bool>(socket);
  });
  return socket;
}

std::string read_until_closed(const detail::Descriptor& socket) {
  std::string bytes;
  EXPECT_EQ(meeting::receive_up_to(socket.get(), bytes, 1 << 16, generously()),
            meeting::Io::closed);
  return bytes;
}

detail::Credentials door_credentials(const std::string& secret) {
  const detail::Invitation invitation{.members = {{.id = detail::digest_of("")}}};
  // The same key as by TCP, without the wish for TLS.
  return meeting::credentials_for_door({.secret = secret}, invitation, meeting::Entrance::local);
}

int master_port() { return std::stoi(std::getenv("MASTER_PORT")); }

Store Scratch::store() const {
  const auto path_of = [this](std::string key) {
    std::ranges::replace(key, '/', '_');
    return file(key);
  };
  return {.set =
              [path_of](const std::string& key, const std::string& value) {
                const std::string path = path_of(key);
                const std::string draft = path + std::to_string(getpid());
                std::ofstream(draft) << value;
                std::filesystem::rename(draft, path);
              },
          .get =
              [path_of](const std::string& key, std::chrono::milliseconds wait) {
                const std::string path = path_of(key);
                const auto deadline = detail::Clock::now() + wait;
                wait_until([&] {
                  return std::filesystem::exists(path) || detail::Clock::now() >= deadline;
                });
                std::string value;
                return std::ifstream(path) >> value ? std::optional(value) : std::nullopt;
              }};
}

}  // namespace hocket::test
