// HOCKET_ENCRYPT, as someone on the path would meet it.

#include <gmock/gmock.h>
#include <linux/if_ether.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "api/group.hpp"
#include "net/tls.hpp"
#include "support/job.hpp"
#include "support/scratch_folder.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

/// Every packet that passes the calling thread's host.
class Capture {
 public:
  Capture() {
    const int room = 256 << 20;
    EXPECT_EQ(setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room), 0);
  }

  std::string so_far() {
    std::string all;
    std::string packet(1 << 17, '\0');
    for (ssize_t size = 0; (size = recv(socket_.get(), packet.data(), packet.size(), 0)) > 0;) {
      all.append(packet, 0, size);
    }
    return all;
  }

 private:
  detail::Descriptor socket_ = detail::Descriptor::open(
      [] { return socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(ETH_P_ALL)); });
};

void send_control_message(Communicator& world, const std::string& text) {
  detail::CommunicatorAccess::group_of(world).inspect([&](const auto& members, auto&) {
    members.send(1 - members.rank(), detail::Notes{.last_calls = text});
  });
}

class Encryption : public testing::Test {
 protected:
  void SetUp() override {
    if (!hosts_) {
      skip_without("network namespaces");
    }
  }

  void run(const std::string& encrypt, const std::function<void(int)>& body) {
    run_processes({.count = 2,
                   .environment = {{"MASTER_ADDR", Hosts::address(0)},
                                   {"HOCKET_ENCRYPT", encrypt},
                                   {"HOCKET_SECRET", test_secret},
                                   {"HOCKET_TIMEOUT", "30"}}},
                  [&](int rank) {
                    hosts_.enter(rank);
                    body(rank);
                  });
  }

  /// Overwrites a word of each packet that comes to host 0 and is long enough to have one there.
  void alter_at(int offset) {
    EXPECT_TRUE(
        hosts_.run(0,
                   "nft 'add table ip t; add chain ip t in { type filter hook input priority 0; };"
                   " add rule ip t in meta l4proto tcp @th," +
                       std::to_string(8 * offset) + ",32 set 0x41414141'"));
  }

  Hosts hosts_{2};
};

TEST_F(Encryption, HidesMeetingControlAndDataFromACapture) {
  for (const std::string setting : {"0", "", " On "}) {
    const bool is_on = setting != "0";
    Latch is_listening(1);
    run(setting, [&](int rank) {
      std::optional<Capture> capture;
      if (rank == 0) {
        capture.emplace();
        is_listening.count_down();
      }
      is_listening.wait();
      Communicator world = init();
      send_control_message(world, "control canary");
      std::string data;
      while (data.size() < 4'000'000) {
        data += "data canary";
      }
      for (int call = 0; call < 3; ++call) {
        world.broadcast(data, 1);
      }
      world.close();
      if (capture) {
        const std::string seen = capture->so_far();
        EXPECT_GT(seen.size(), 2 * data.size());
        // A listener's Unix name is told in the meeting, which is never in the clear.
        EXPECT_EQ(seen.find("hocket-"), std::string::npos);
        for (const char* canary : {"data canary", "control canary"}) {
          EXPECT_EQ(seen.find(canary) == std::string::npos, is_on) << canary;
        }
      }
    });
  }
}

TEST_F(Encryption, AnAlteredByteNamesTheLink) {
  for (const bool is_control : {false, true}) {
    Latch settled(2);
    run("1", [&](int rank) {
      Communicator world = init();
      world.barrier();
      if (rank == 0) {
        alter_at(1000);
      }
      world.barrier();
      const auto error = expect_error({ErrorCode::system, {{0, 1}}, {"were altered"}}, [&] {
        if (is_control) {
          send_control_message(world, std::string(rank * 2000, ' '));
          world.recv(numbers(1, 0), 1 - rank);
        }
        const Tensor data = numbers(2000, rank);
        world.broadcast(data, 1);
        EXPECT_TRUE(counts_from(data, 1));
        world.barrier();
      });
      EXPECT_THAT(error->what(), testing::ContainsRegex("from rank [01] .* to rank [01]"));
      settled.arrive_and_wait();
    });
    ASSERT_TRUE(hosts_.run(0, "nft flush ruleset"));
  }
}

TEST_F(Encryption, AnAlteredByteInTheMeetingIsNamed) {
  alter_at(150);
  run("1", [&](int) {
    expect_error({ErrorCode::system, {}, {"to rank 0", "10.77.0.", "were altered"}},
                 [] { (void)init(); });
  });
}

TEST_F(Encryption, RanksThatDisagreeAreToldSo) {
  for (const int wanting : {0, 1}) {
    run("", [&](int rank) {
      expect_error({ErrorCode::rendezvous, {}, {"disagree on HOCKET_ENCRYPT", ": on", ": off"}},
                   [&] { (void)init({.encrypt = rank == wanting}); });
    });
  }
}

TEST_F(Encryption, ANewcomerMustAgreeToo) {
  SharedText invitation;
  run("1", [&](int rank) {
    if (rank == 0) {
      Communicator world = init({.world_size = 1, .interface = "eth0"});
      invitation.post(world.invitation());
      wait_until([&] { return world.newcomers() > 0; });
      world.grow().barrier();
      return;
    }
    expect_error({ErrorCode::rendezvous, {}, {"disagree on HOCKET_ENCRYPT"}},
                 [&] { (void)init({.init_method = invitation.read(), .encrypt = false}); });
    init({.init_method = invitation.read()}).barrier();
  });
}

TEST_F(Encryption, ANewcomerWithASecretDistrustsAnInvitationThatNeedsNone) {
  SharedText invitation;
  Latch has_tried(1);
  run("1", [&](int rank) {
    if (rank == 0) {
      const Communicator world =
          init({.world_size = 1, .interface = "eth0", .secret = "hocket-run-0123456789"});
      invitation.post(world.invitation());
      has_tried.wait();
      return;
    }
    expect_error({ErrorCode::rendezvous, {}, {"on the invitation alone"}},
                 [&] { (void)init({.init_method = invitation.read()}); });
    has_tried.count_down();
  });
}

TEST(EncryptionSettings, NeedARealSecretAndAChannelOfOurOwn) {
  run_processes({.count = 1}, [](int) {
    expect_error({ErrorCode::invalid_argument, {}, {"too short"}},
                 [] { (void)init({.secret = "password", .encrypt = true}); });
    for (const char* channel : {"gloo", "nccl"}) {
      expect_error({ErrorCode::unsupported, {}, {channel, "cannot cover"}}, [&] {
        (void)init({.channel = channel, .secret = test_secret, .encrypt = true});
      });
    }
  });
}

/// A fresh process, since OpenSSL reads its configuration once, and other tests have started it.
class OpenSslPolicy : public testing::Test {
 protected:
  OpenSslPolicy() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Prints how a job of two ends, whose ranks have these lines in their system's policy.
  static void run_under(const std::array<std::string, 2>& policies) {
    {
      const ScratchFolder folder;
      run_processes({.count = 2, .environment = {{"HOCKET_TIMEOUT", "20"}}}, [&](int rank) {
        const std::string path = folder.path() / std::to_string(rank);
        std::ofstream(path) << "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\n"
                            << policies.at(rank) << '\n';
        setenv("OPENSSL_CONF", path.c_str(), 1);
        try {
          init({.channel = "tcp", .secret = test_secret, .encrypt = true}).barrier();
          std::cerr << "met\n";
        } catch (const Error& error) {
          std::cerr << std::string(error.what()) + '\n';
        }
      });
    }
    std::_Exit(0);
  }
};

TEST_F(OpenSslPolicy, ThatPrefersOlderTlsIsNoObstacle) {
  EXPECT_EXIT(run_under({"MaxProtocol = TLSv1.2", "MaxProtocol = TLSv1.2"}),
              testing::ExitedWithCode(0), testing::Eq("met\nmet\n"));
}

TEST_F(OpenSslPolicy, ThatDiffersBetweenRanksIsNoTampering) {
  EXPECT_EXIT(run_under({"Groups = X25519", "Groups = P-256"}), testing::ExitedWithCode(0),
              testing::AllOf(testing::HasSubstr("OpenSSL at one end or the other"),
                             testing::Not(testing::HasSubstr("altered"))));
}

struct TlsPair {
  TlsPair(const detail::Key& dialler_key, std::uint64_t records_per_key) {
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data()), 0);
    using Role = detail::Handshake::Role;
    ends = {detail::Tls::start(sockets[0], Role::dialler, dialler_key, records_per_key),
            detail::Tls::start(sockets[1], Role::listener, {}, records_per_key)};
    for (int turn = 0; turn < 6; ++turn) {
      results[turn % 2] = ends[turn % 2]->shake_hands() > 0 ? 0 : errno;
    }
  }
  ~TlsPair() { std::ranges::for_each(sockets, close); }

  std::array<int, 2> sockets{};
  std::array<std::unique_ptr<detail::Tls>, 2> ends;
  std::array<int, 2> results{};
};

TEST(Tls, RefusesAnotherKey) { EXPECT_THAT(TlsPair({1}, 100).results, testing::Each(EBADMSG)); }

TEST(Tls, ChangesKeysWhileBothDirectionsAreFull) {
  const TlsPair pair({}, 1);
  ASSERT_THAT(pair.results, testing::Each(0));
  std::array<std::vector<int>, 2> sent{std::vector<int>(4096), std::vector<int>(4096)};
  std::array<int, 2> heard{};
  for (int round = 0; round < 20; ++round) {
    for (const int end : {0, 1}) {
      while (pair.ends[end]->send(std::as_bytes(std::span(sent[end])), {}) > 0) {
        ++sent[end].front();
      }
    }
    for (const int end : {0, 1}) {
      for (std::vector<int> got(4096);
           pair.ends[end]->receive(got.data(), detail::Tls::longest_record) > 0;) {
        ASSERT_EQ(got.front(), heard[end]++);
      }
      ASSERT_EQ(heard[end], sent[1 - end].front());
    }
  }
}

}  // namespace
}  // namespace hocket::test
