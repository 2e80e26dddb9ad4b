#include <fmt/format.h>
#include <poll.h>

#include <csignal>

#include "base/wire.hpp"
#include "fixtures.hpp"
#include "mesh/joining/newcomer.hpp"
#include "rendezvous/door.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using detail::Handshake;

Environment with_secret() { return {{"HOCKET_SECRET", "ours"}}; }

Handshake::State shake_as(Handshake::Role role, const detail::Descriptor& socket,
                          std::uint32_t version = detail::protocol_version) {
  return shake_hands(socket, {role, door_credentials("ours"), version});
}

/// Plays a rank up to the point where the leader counts on it.
detail::Descriptor arrive_as(int rank, int size) {
  detail::Descriptor socket = connect_when_open(master_port());
  socket = detail::start_connecting(
      detail::meeting::local_door_at(detail::meeting::loopback_ips()[0], master_port()));
  EXPECT_EQ(shake_as(Handshake::Role::dialler, socket), Handshake::State::accepted);
  const detail::meeting::Participant self{.rank = rank, .size = size};
  detail::meeting::send_all(
      socket.get(),
      detail::encode(detail::encode_letter(detail::Lineage::world,
                                           detail::meeting::application_of(self, true))),
      self.deadline());
  return socket;
}

void wait_for_input(const detail::Descriptor& socket) {
  ASSERT_TRUE(detail::meeting::wait_until_ready(socket.get(), POLLIN, detail::Clock::now() + 30s));
}

detail::Descriptor listen_on_loopback(int port) {
  return detail::listen_on(detail::meeting::loopback_ips()[0].at(port));
}

TEST(Clashes, ADuplicateRankIsNamedOnAll) {
  for (const int twice : {0, 1}) {
    run_processes({.count = 4}, [&](int rank) {
      expect_failure([&] { join({.rank = rank == 3 ? twice : rank}); }, ErrorCode::rendezvous,
                     {twice}, {fmt::format("two processes claim to be rank {}", twice), "pid"});
    });
  }
}

TEST(Clashes, AnotherWorldSizeIsNamedOnAll) {
  run_processes({.count = 4}, [](int rank) {
    expect_failure([&] { join({.world_size = rank == 2 ? 5 : 4}); }, ErrorCode::rendezvous, {0, 2},
                   {"world size", "): 4", "): 5"});
  });
}

TEST(Clashes, AnotherChannelIsNamedOnAllEvenToALateRank) {
  const Shared<bool> someone_failed;
  run_processes({.count = 4}, [&](int rank) {
    wait_until([&] { return rank != 3 || someone_failed->load(); });
    expect_failure([&] { join({.channel = rank == 1 ? "tcp" : "auto"}); }, ErrorCode::rendezvous,
                   {0, 1}, {"channel", "): auto", "): tcp"});
    someone_failed->store(true);
  });
}

TEST(Clashes, AGuestOfAnotherVersionIsNamedOnAll) {
  run_processes({.count = 3, .environment = with_secret()}, [](int rank) {
    if (rank == 2) {
      EXPECT_EQ(shake_as(Handshake::Role::dialler, connect_when_open(master_port()), 999),
                Handshake::State::wrong_version);
    } else {
      expect_failure([] { join(); }, ErrorCode::rendezvous, {},
                     {"protocol version", "127.0.0.1:", "version 999"});
    }
  });
}

TEST(Clashes, ALeaderOfAnotherVersionIsNamed) {
  run_processes({.count = 2, .environment = with_secret()}, [](int rank) {
    if (rank == 0) {
      const detail::Descriptor listener = listen_on_loopback(master_port());
      do {  // The first only sees whether the port is open.
        wait_for_input(listener);
      } while (shake_as(Handshake::Role::listener, detail::accept_from(listener), 999) ==
               Handshake::State::under_way);
    } else {
      expect_failure([] { join(); }, ErrorCode::rendezvous, {0},
                     {"protocol version", "version 999"});
    }
  });
}

TEST(Clashes, APortThatAnotherProgramHoldsFailsByName) {
  run_processes({}, [](int) {
    const detail::Descriptor other = listen_on_loopback(master_port());
    expect_failure([] { join({.world_size = 2}); }, ErrorCode::rendezvous, {},
                   {"already in use", std::to_string(master_port())});
  });
}

TEST(Clashes, ASecondJobOnThePortFailsAndTheFirstGoesOn) {
  for (const bool by_name : {false, true}) {
    Latch second_has_failed(2);
    run_processes({.count = 4}, [&](int process) {
      const std::string job = process < 2 ? "first" : "second";
      const Options options{.init_method = by_name ? "env://?job=" + job : "",
                            .rank = process % 2,
                            .world_size = 2,
                            .secret = by_name ? "" : job};
      if (job == "first") {
        wait_until([&] { return process == 0 || second_has_failed.is_open(); });
        join_and_check(options);
      } else {
        connect_when_open(master_port());
        expect_failure([&] { join(options); }, ErrorCode::rendezvous, {},
                       {"another job", by_name ? "127.0.0.1" : "HOCKET_SECRET"});
        second_has_failed.count_down();
      }
    });
  }
}

TEST(Deaths, AGuestKilledDuringInitIsNamedOnAll) {
  run_processes(
      {.count = 4, .environment = with_secret(), .signals = {{2, SIGKILL}}}, [](int rank) {
        if (rank == 2) {
          const detail::Descriptor socket = arrive_as(2, 4);
          wait_for_input(socket);
          raise(SIGKILL);
        }
        expect_failure([] { join(); }, ErrorCode::peer_failed, {2}, {"rank 2", "died during init"});
      });
}

TEST(Deaths, ALeaderKilledDuringInitIsNamed) {
  run_processes({.count = 2, .signals = {{0, SIGKILL}}}, [](int rank) {
    if (rank == 0) {
      const detail::Descriptor listener = detail::listen_on(
          detail::meeting::local_door_at(detail::meeting::loopback_ips()[0], master_port()));
      wait_for_input(listener);
      const detail::Descriptor guest = detail::accept_from(listener);
      shake_hands(guest, {Handshake::Role::listener, door_credentials("")});
      wait_for_input(guest);
      detail::meeting::send_all(guest.get(), detail::encode(detail::encode(detail::Notice{})),
                                detail::Clock::now() + 30s);
      raise(SIGKILL);
    }
    expect_failure([] { join(); }, ErrorCode::peer_failed, {0}, {"rank 0", "died during init"});
  });
}

TEST(Deaths, AGuestThatStopsIsToldFromOneThatNeverCame) {
  run_processes({.count = 3, .environment = with_secret()}, [](int rank) {
    if (rank == 1) {
      read_until_closed(arrive_as(1, 3));
    } else {
      expect_failure([] { join({.timeout = 2s}); }, ErrorCode::timeout, {1},
                     {"rank 1", "stopped responding"});
    }
  });
}

}  // namespace
}  // namespace hocket::test
