// What every Transport must do, between two processes and with no engine above it.

#include <random>

#include "api/group.hpp"
#include "engine/inbox.hpp"
#include "native/link_table.hpp"
#include "native/rdma/rdma.hpp"
#include "native/shm/shm_transport.hpp"
#include "native/tcp/tcp_transport.hpp"
#include "support/job.hpp"
#include "support/shared.hpp"

namespace hocket::test {
namespace {

using detail::Link;
using detail::Traffic;
using Payload = std::vector<std::byte>;

/// One rank's transport, on a group of its own beside `world`.
class End final : private detail::Mesh::Recipient {
 public:
  End(const Communicator& world, std::string_view name)
      : members_(mesh_of(world), {77, {77, "bare"}, {0, 1}, detail::ChannelKind::rdma}),
        transport_(name == "shm"
                       ? shm_
                       : (name == "rdma" ? *rdma_ : static_cast<detail::Transport&>(tcp_))) {
    table_.add(transport_);
    members_.mesh()->attach(members_.charter(), *this);
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() override {
    transport_.close();
    members_.mesh()->detach(members_.id());
  }

  void connect(Traffic traffic) { table_.connect(peer(), traffic); }
  Link& link(Traffic traffic) {
    until([&] { return table_.links(traffic)[peer()] != nullptr; });
    return *table_.links(traffic)[peer()];
  }

  void send(Traffic traffic, std::uint32_t number, const Payload& payload) {
    until([&] { return link(traffic).send(message(number, payload)); });
  }
  static detail::Outgoing message(std::uint32_t number, const Payload& payload) {
    return {{.sequence = number, .length = static_cast<std::uint32_t>(payload.size())},
            payload.data()};
  }

  /// Odd ones are read where they lie.
  Payload receive(Traffic traffic, std::uint32_t number) {
    Link& from = link(traffic);
    until([&] { return from.peek() != nullptr; });
    EXPECT_EQ(from.peek()->sequence, number);
    Payload payload(from.peek()->length);
    if (number % 2 == 0) {
      until([&] { return from.take(payload.data(), detail::Stores::cached); });
    } else {
      until([&] { return from.view() != nullptr; });
      EXPECT_TRUE(from.has_whole_message());
      std::copy_n(from.view(), payload.size(), payload.begin());
      EXPECT_TRUE(from.release());
    }
    return payload;
  }

  /// Sleeps for as long as the test may take, so that a lost wake-up fails it.
  void until(const std::function<bool()>& is_done) {
    while (true) {
      const detail::FutexEvent::Ticket ticket = shm_.wakeup().arm();
      for (const auto& news : inbox_.take()) {
        news();
      }
      const bool done = is_done();
      shm_.wake_peers();
      if (done) {
        return;
      }
      transport_.prepare_to_sleep();
      shm_.wakeup().sleep(ticket, 1h);
    }
  }

  [[nodiscard]] int peer() const { return 1 - members_.rank(); }
  detail::Transport& transport() { return transport_; }

 private:
  static std::shared_ptr<detail::Mesh> mesh_of(const Communicator& world) {
    std::shared_ptr<detail::Mesh> mesh;
    detail::CommunicatorAccess::group_of(world).inspect(
        [&](const detail::Members& members, auto&) { mesh = members.mesh(); });
    return mesh;
  }

  void leave(Delivery delivery) override {
    inbox_.add([this, delivery] { delivery(*this); });
  }
  bool try_to_run_deliveries() override {
    shm_.wakeup().notify();
    return true;
  }
  void on_message(int from, detail::Message message, detail::Descriptor attached) override {
    transport_.on_message(from, message, attached);
  }
  void on_stream(int from, detail::Stream stream, detail::Conduit conduit) override {
    tcp_.on_stream(from, stream, std::move(conduit), [](const std::string& /*reason*/) {});
  }
  void on_departure(int /*peer*/, detail::Departure /*departure*/) override {}
  void on_setback(int /*peer*/, int /*error*/) override {}
  void on_silence(int /*peer*/) override {}
  detail::Notes own_notes() override { return {}; }

  detail::Members members_;
  detail::Topology topology_{std::array{0, 0}, true};
  detail::Inbox inbox_;
  detail::LinkTable table_{members_};
  detail::ShmTransport shm_{members_, topology_, table_};
  detail::TcpTransport tcp_{members_, shm_.wakeup(), table_};
  std::unique_ptr<detail::Transport> rdma_ =
      make_rdma_transport(members_, shm_.wakeup(), table_,
                          [](const std::byte*) { return std::span<const std::byte>(); });
  detail::Transport& transport_;
};

class Transports : public OnChannel {
 protected:
  static void between_two(const std::function<void(End&, int rank)>& body) {
    Environment environment;
    if (GetParam() == "striped") {
      environment = {{"HOCKET_CHANNEL", "tcp"}, {"HOCKET_INTERFACE", "lo,lo"}};
    }
    launch({.count = 2, .environment = environment, .limit = 60s}, [&](Communicator& world) {
      End end(world, GetParam());
      body(end, world.rank());
      world.barrier();
    });
  }
};

std::vector<std::string> transports_to_test() {
  const std::vector<std::string> asked_for = test_channels();
  return asked_for.front() == "rdma" ? asked_for
                                     : std::vector<std::string>{"shm", "tcp", "striped"};
}
INSTANTIATE_TEST_SUITE_P(, Transports, testing::ValuesIn(transports_to_test()),
                         [](const auto& test) { return test.param; });

Payload payload_of(std::size_t bytes) {
  Payload payload(bytes);
  std::ranges::generate(payload, [random = std::minstd_rand(bytes + 1)]() mutable {
    return static_cast<std::byte>(random() >> 8U);
  });
  return payload;
}

TEST_P(Transports, EitherEndOrBothMayConnect) {
  for (const int idle : {0, 1, -1}) {
    between_two([&](End& end, int rank) {
      if (rank != idle) {
        end.connect(Traffic::tagged);
      }
      end.send(Traffic::tagged, 0, payload_of(5 + rank));
      EXPECT_EQ(end.receive(Traffic::tagged, 0), payload_of(5 + end.peer()));
      EXPECT_TRUE(end.transport().broken_links().empty());
    });
  }
}

TEST_P(Transports, MessagesOfEveryLengthArriveWholeAndInOrder) {
  between_two([](End& end, int rank) {
    end.connect(Traffic::collective);
    const std::size_t longest = end.transport().piece_for(std::size_t{1} << 30U);
    std::uint32_t number = 0;
    for (int round = 0; round < 7; ++round) {
      for (const std::size_t bytes : {0UL, 1UL, 88UL, 89UL, 4095UL, 4096UL, 4097UL, 16'384UL,
                                      65'536UL, 70'001UL, 200'003UL, longest, longest}) {
        if (rank == 0) {
          end.send(Traffic::collective, number++, payload_of(bytes));
        } else {
          ASSERT_TRUE(end.receive(Traffic::collective, number++) == payload_of(bytes)) << bytes;
        }
      }
    }
  });
}

TEST_P(Transports, AFullLinkRefusesLosesNothingAndLeavesTheOtherFree) {
  Shared<std::uint32_t> accepted;
  between_two([&](End& end, int rank) {
    const Payload payload = payload_of(60'000);
    end.connect(Traffic::collective);
    end.connect(Traffic::tagged);
    if (rank == 0) {
      Link& link = end.link(Traffic::tagged);
      std::uint32_t count = 0;
      while (link.send(End::message(count, payload))) {
        ASSERT_LT(++count, 10'000U) << "the link buffers without a bound";
      }
      accepted->store(count);
      end.send(Traffic::collective, 0, payload);
      end.send(Traffic::tagged, count, payload);
      return;
    }
    EXPECT_TRUE(end.receive(Traffic::collective, 0) == payload);
    for (std::uint32_t number = 0; number <= accepted->load(); ++number) {
      ASSERT_TRUE(end.receive(Traffic::tagged, number) == payload) << number;
    }
  });
}

TEST_P(Transports, WhatWasDeliveredOutlastsItsSenderAndALinkItsClosing) {
  Latch closed(1);
  between_two([&](End& end, int rank) {
    end.connect(Traffic::tagged);
    Link& link = end.link(Traffic::tagged);
    if (rank == 0) {
      end.send(Traffic::tagged, 0, payload_of(1000));
      wait_until([&] { return end.transport().undelivered().empty(); });
      end.transport().cancel();
      end.transport().close();
      EXPECT_FALSE(link.has_whole_message());
      closed.count_down();
    } else {
      closed.wait();
      EXPECT_EQ(end.receive(Traffic::tagged, 0), payload_of(1000));
    }
  });
}

}  // namespace
}  // namespace hocket::test
