#include <gtest/gtest.h>

#include "rendezvous/rendezvous.hpp"
#include "support/processes.hpp"

namespace hocket::detail {

TEST(Meeting, RepeatsOnOnePort) {
  test::run_processes({.count = 4, .limit = std::chrono::seconds(10)}, [](int rank) {
    for (int round = 0; round < 20; ++round) {
      const Roster roster = meet({}, resolve_settings({}));
      EXPECT_EQ(roster.rank, rank);
      EXPECT_EQ(roster.peers.size(), 4U);
    }
  });
}

}  // namespace hocket::detail
