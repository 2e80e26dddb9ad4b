#include <gtest/gtest.h>

#include <thread>

#include "fixtures.hpp"
#include "net/socket.hpp"
#include "rendezvous/addresses.hpp"
#include "rendezvous/participant.hpp"

namespace hocket::test {
namespace {

class Ports : public testing::Test {
 protected:
  [[nodiscard]] detail::Descriptor listen(detail::Duration timeout) const {
    detail::meeting::Participant self{.port_range = {.name = "HOCKET_PORT_RANGE", .text = "one"}};
    self.settings.timeout = timeout;
    return self.listen({loopback}, {port});
  }

  detail::meeting::Ip loopback = detail::meeting::loopback_ips().front();
  detail::Descriptor reserved = detail::hold_port(loopback.at(0));
  std::uint16_t port = detail::SocketAddress::local_end_of(reserved).port();
  detail::Descriptor occupant = detail::listen_on(loopback.at(port));
};

TEST_F(Ports, ThatAreTakenForAMomentAreWaitedFor) {
  ASSERT_TRUE(occupant);
  const std::jthread leaving([this] {
    std::this_thread::sleep_for(20ms);
    occupant = {};
  });
  EXPECT_EQ(detail::SocketAddress::local_end_of(listen(30s)).port(), port);
}

TEST_F(Ports, ThatStayTakenAreNamedWhateverTheTimeout) {
  for (const detail::Duration timeout : {detail::Duration(1ms), detail::Duration(24h)}) {
    expect_failure([&] { (void)listen(timeout); }, ErrorCode::rendezvous, {},
                   {"every port of HOCKET_PORT_RANGE"});
  }
}

}  // namespace
}  // namespace hocket::test
