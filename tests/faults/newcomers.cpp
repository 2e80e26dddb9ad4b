// Newcomers that cannot or do not join. Each gets a clear error, and the job goes on.

#include <gmock/gmock.h>
#include <poll.h>

#include <cctype>

#include "faults/joining.hpp"
#include "rendezvous/invitation.hpp"
#include "support/handshakes.hpp"

namespace hocket::test {
namespace {

/// Runs `attempt` beside a job of two, which must count nobody meanwhile.
void beside_a_job(const Options& options, const std::function<void(const Joining&)>& attempt) {
  Joining job(2);
  Shared<bool> has_tried;
  run_processes({.count = 3}, [&](int me) {
    if (me == 2) {
      attempt(job);
      has_tried->store(true);
      return;
    }
    Communicator world = job.found(options);
    for (int is_over = 0; is_over == 0; std::this_thread::sleep_for(5ms)) {
      EXPECT_EQ(world.newcomers(), 0);
      is_over = has_tried->load() ? 1 : 0;
      world.all_reduce(is_over);
    }
  });
}

void expect_refusal(const Joining& job, const Options& options, const std::string& words) {
  expect_error({ErrorCode::rendezvous, {}, {words}}, [&] { (void)job.join(options); });
}

TEST(Newcomer, NeedsTheJobsSecretAndChannel) {
  beside_a_job({.channel = "tcp", .secret = "right"}, [](const Joining& job) {
    expect_refusal(job, {.channel = "tcp"}, "it has a HOCKET_SECRET");
    expect_refusal(job, {.channel = "tcp", .secret = "wrong"}, "another HOCKET_SECRET");
    expect_refusal(job, {.secret = "right"},
                   R"(its channel is "tcp", and this process's is "auto")");
  });
}

TEST(Newcomer, TakesTheInvitationAsPeopleSaveItButNotDamaged) {
  Joining job(1);
  run_processes({.count = 2}, [&](int me) {
    if (me == 0) {
      Communicator world = job.found({.secret = "shared"});
      await_newcomers(world, 1);
      world.grow().barrier();
      return;
    }
    std::string text = job.invitation();
    std::string altered = text;
    altered[30] = altered[30] == '0' ? '1' : '0';
    for (const std::string& bad : {text.substr(0, text.size() - 1), altered, {"hocket://"}}) {
      const auto error = expect_error({ErrorCode::invalid_argument, {}, {"cut short or altered"}},
                                      [&] { (void)init({.init_method = bad}); });
      EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr(text.substr(40, 20))));
    }
    std::ranges::transform(text, text.begin(), [](char letter) { return std::toupper(letter); });
    setenv("HOCKET_INIT_METHOD", (" " + text + "\r\n").c_str(), 1);
    init({.secret = "shared"}).barrier();
  });
}

TEST(Newcomer, OfAnotherReleaseIsToldSoAndHarmsNobody) {
  using detail::Handshake;
  const auto soon = [] { return detail::Clock::now() + 30s; };
  beside_a_job({}, [&](const Joining& job) {
    auto invitation = detail::Invitation::from_text(job.invitation()).value();
    invitation.members.resize(1);
    auto& member = invitation.members.front();
    const detail::Key key = detail::key_of(member.id, detail::JobKeys{invitation.salt}.job());

    EXPECT_EQ(shake_hands(detail::meeting::dial(member.ips[0].at(member.port), soon()),
                          {Handshake::Role::dialler, {key}, detail::protocol_version + 1}),
              Handshake::State::wrong_version);

    const detail::Descriptor listener = detail::listen_on(member.ips[0].at(0));
    member.port = detail::SocketAddress::local_end_of(listener).port();
    const std::jthread later_release([&] {
      detail::meeting::wait_until_ready(listener.get(), POLLIN, soon());
      shake_hands(detail::accept_from(listener), {Handshake::Role::listener, {key}, 999});
    });
    expect_error({ErrorCode::rendezvous, {}, {"speaks version 999"}},
                 [&] { (void)init({.init_method = invitation.to_text()}); });
  });
}

TEST(Newcomer, LearnsThatTheJobNeverGrowsOrHasEnded) {
  Joining job(2);
  Latch has_timed_out(1);
  run_processes({.count = 3}, [&](int me) {
    if (me == 2) {
      expect_error({ErrorCode::timeout, {}, {"grow()"}}, [&] { (void)job.join({.timeout = 2s}); });
      has_timed_out.count_down();
      expect_refusal(job, {}, "none of the members");
      return;
    }
    Communicator world = job.found();
    has_timed_out.wait();
    await_newcomers(world, 1);
  });
}

TEST(Newcomer, ThatDiesOrStallsAfterBeingCountedIsLeftOut) {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    Joining job(2);
    Shared<pid_t> newcomer;
    Processes processes{.count = 3};
    processes.signals[2] = signal == SIGKILL ? SIGKILL : 0;
    run_processes(processes, [&](int me) {
      if (me == 2) {
        newcomer->store(getpid());
        expect_refusal(job, {}, "it grew without this process");
        return;
      }
      Communicator world = job.found();
      await_newcomers(world, 1);
      if (me == 0) {
        kill(newcomer->load(), signal);
      }
      const Stopwatch stopwatch;
      world = world.grow();
      EXPECT_TRUE(stopwatch.is_within(2s));
      EXPECT_EQ(names_in(world, me).size(), 2);
      EXPECT_EQ(world.newcomers(), 0);
      if (me == 0 && signal == SIGSTOP) {
        kill(newcomer->load(), SIGCONT);
      }
    });
  }
}

TEST(Newcomer, DoesNotWaitAtAMemberThatWasLeftOut) {
  Joining job(2);
  Latch has_shrunk(1);
  Latch has_joined(1);
  run_processes({.count = 6}, [&](int me) {
    if (!job.is_founder(me)) {
      has_shrunk.wait();
      job.join().barrier();
      return;
    }
    Communicator world = job.found();
    if (me == 1) {
      has_joined.wait();
      return;
    }
    world.set_timeout(200ms);
    expect_error({ErrorCode::timeout}, [&] { world.barrier(); });
    world = world.shrink();
    world.set_timeout(60s);
    has_shrunk.count_down();
    await_newcomers(world, 4);
    world.grow().barrier();
    has_joined.count_down();
  });
}

TEST(Newcomer, MayNotListenOnLoopbackAloneIfTheJobDoesNot) {
  const Hosts hosts(1);
  if (!hosts) {
    return skip_without("network namespaces");
  }
  Joining job(1);
  Latch refused(1);
  run_processes({.count = 2}, [&](int me) {
    hosts.enter(0);
    if (me == 0) {
      const Communicator world = job.found({.interface = "eth0"});
      refused.wait();
    } else {
      expect_refusal(job, {.interface = "lo"}, "loopback alone");
      refused.count_down();
    }
  });
}

TEST(Newcomer, OnAnotherHostNeedsAJobThatListensThereAndCanReachIt) {
  const Hosts hosts(3);
  if (!hosts) {
    return skip_without("network namespaces");
  }
  ASSERT_TRUE(
      hosts.run(2,
                "nft 'add table ip t; add chain ip t in { type filter hook input priority 0; };"
                " add rule ip t in tcp flags == syn reject with tcp reset'"));
  for (const std::string interface : {"", "eth0"}) {
    Joining job(2);
    Latch refused(interface.empty() ? 2 : 1);
    run_processes({.count = 4}, [&](int me) {
      hosts.enter(std::max(me - 1, 0));
      if (job.is_founder(me)) {
        Communicator world = job.found({.interface = interface});
        refused.wait();
        await_newcomers(world, interface.empty() ? 0 : 1);
        world = world.grow();
        EXPECT_EQ(names_in(world, me).size(), interface.empty() ? 2 : 3);
      } else if (interface.empty() || me == 3) {
        expect_refusal(job, {},
                       interface.empty() ? "loopback alone" : "cannot connect to this process");
        refused.count_down();
      } else {
        Communicator world = job.join();
        EXPECT_THAT(names_in(world, me), testing::ElementsAre(0, 1, 2));
      }
    });
  }
}

}  // namespace
}  // namespace hocket::test
