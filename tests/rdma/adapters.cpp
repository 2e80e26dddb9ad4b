#include "native/rdma/adapters.hpp"

#include <gtest/gtest.h>

#include "rendezvous/addresses.hpp"

namespace hocket::test {
namespace {

using detail::Adapter;

std::string name_chosen(const std::vector<Adapter>& adapters, int rank, int node) {
  return choose_adapter(adapters, {.world_rank = rank, .locality = {node, node}}).adapter.name;
}

TEST(Adapters, RanksShareOutTheDevicesOfTheirOwnNode) {
  const std::vector<Adapter> adapters{{"verbs;ofi_rxm", "a", "[fe80::1]", 0},
                                      {"verbs;ofi_rxm", "a", "10.0.0.1", 0},
                                      {"verbs;ofi_rxm", "a", "10.0.1.1", 0},
                                      {"verbs;ofi_rxm", "b", "10.0.0.2", 0},
                                      {"verbs;ofi_rxm", "c", "10.0.0.3", 1}};
  EXPECT_EQ(name_chosen(adapters, 0, 0), "a");
  EXPECT_EQ(name_chosen(adapters, 1, 0), "b");
  EXPECT_EQ(name_chosen(adapters, 0, 1), "c");
  for (const int node : {detail::anywhere, 2}) {
    EXPECT_EQ(name_chosen(adapters, 3, node) + name_chosen(adapters, 4, node) +
                  name_chosen(adapters, 5, node),
              "abc");
  }
  EXPECT_EQ(choose_adapter(adapters, {.world_rank = 0}).adapter.ip, "10.0.0.1");
}

TEST(Adapters, SocketsListenOnlyWhereTheJobDoes) {
  const std::vector<Adapter> adapters{{"tcp", "eth0", "10.0.0.1"}, {"tcp", "lo", "127.0.0.1"}};
  const detail::Peer alone{.tcp_address = detail::meeting::loopback_ips().front().at(80)};
  EXPECT_EQ(choose_adapter(adapters, alone).adapter.name, "lo");
}

}  // namespace
}  // namespace hocket::test
