// The NCCL double must be as strict as it claims, or passing against it means nothing.

#include <gmock/gmock.h>

#include "doubles/fake_nccl.hpp"
#include "gpu/fixtures.hpp"

namespace hocket::test {
namespace {

using NcclDouble = OnDoubles;
HOCKET_ON_CHANNELS(NcclDouble, "shm");

/// A communicator of two ranks, used directly.
struct Direct {
  explicit Direct(Communicator& world) : peer(1 - world.rank()) {
    ncclUniqueId id{};
    api.get_unique_id(&id);
    world.broadcast(std::span(id.internal), 0);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    EXPECT_EQ(api.comm_init_rank_config(&comm, 2, id, world.rank(), &config), ncclInProgress);
    EXPECT_EQ(settle(), ncclSuccess);
  }

  [[nodiscard]] ncclResult_t settle() const {
    ncclResult_t state = ncclInProgress;
    while (state == ncclInProgress) {
      api.comm_get_async_error(comm, &state);
    }
    return state;
  }
  ncclResult_t send() { return api.send(in.data_ptr(), 4, ncclInt32, peer, comm, stream.native()); }
  ncclResult_t recv() {
    return api.recv(out.data_ptr(), 4, ncclInt32, peer, comm, stream.native());
  }
  void connect() {
    api.group_start();
    send();
    recv();
    api.group_end();
    EXPECT_EQ(settle(), ncclSuccess);
    stream.synchronize();
    out = numbers(4, -1, 0);
  }

  const detail::NcclApi& api = *detail::load_nccl().api;
  int peer;
  ncclComm_t comm = nullptr;
  cuda::Stream stream;
  Tensor in = numbers(4, 1 - peer);
  Tensor out = numbers(4, -1, 0);
};

TEST_P(NcclDouble, AGroupReachesItsStreamOnlyOncePolled) {
  launch(2, [](Communicator& world) {
    Direct nccl(world);
    nccl.api.group_start();
    nccl.send();
    nccl.recv();
    EXPECT_EQ(nccl.api.group_end(), ncclInProgress);
    nccl.stream.synchronize();
    EXPECT_TRUE(counts_from(nccl.out, -1, 0));
    EXPECT_EQ(nccl.settle(), ncclSuccess);
    nccl.stream.synchronize();
    EXPECT_TRUE(counts_from(nccl.out, nccl.peer));
    nccl.api.comm_abort(nccl.comm);
  });
}

TEST_P(NcclDouble, AnUngroupedExchangeDeadlocksUntilAnAbortFakesItsEnd) {
  launch(2, [](Communicator& world) {
    Direct nccl(world);
    nccl.connect();
    nccl.send();
    EXPECT_EQ(nccl.settle(), ncclSuccess);
    nccl.recv();
    EXPECT_EQ(nccl.settle(), ncclSuccess);
    std::this_thread::sleep_for(50ms);
    EXPECT_FALSE(nccl.stream.is_completed());
    world.barrier();
    nccl.api.comm_abort(nccl.comm);
    nccl.stream.synchronize();
    EXPECT_EQ(RankGpu::nccl().ended_kernels, 3);
  });
}

TEST_P(NcclDouble, AFirstCallStaysInProgressUntilThePeerHasMadeIts) {
  launch(2, [](Communicator& world) {
    Direct nccl(world);
    if (world.rank() == 0) {
      nccl.send();
      for (int poll = 0; poll < 100; ++poll) {
        ncclResult_t state = ncclSuccess;
        nccl.api.comm_get_async_error(nccl.comm, &state);
        ASSERT_EQ(state, ncclInProgress);
      }
    }
    world.barrier();
    if (world.rank() == 1) {
      nccl.recv();
    }
    EXPECT_EQ(nccl.settle(), ncclSuccess);
    nccl.stream.synchronize();
    nccl.api.comm_abort(nccl.comm);
  });
}

TEST_P(NcclDouble, ACallOnTopOfOneInProgressIsAnErrorForGood) {
  launch(2, [](Communicator& world) {
    Direct nccl(world);
    nccl.send();
    nccl.recv();
    EXPECT_EQ(nccl.settle(), ncclInvalidUsage);
    EXPECT_EQ(nccl.settle(), ncclInvalidUsage);
    EXPECT_THAT(RankGpu::cuda().take_violations(),
                testing::ElementsAre(testing::HasSubstr("no longer in progress")));
    nccl.api.comm_abort(nccl.comm);
  });
}

// Without the double: every name in our table must be in the real library.
TEST(RealNccl, HasEveryFunctionThatWeCall) {
  const detail::LoadedNccl loaded = detail::load_nccl();
  if (loaded.why_missing.find("LD_LIBRARY_PATH") != std::string::npos) {
    return skip_without("libnccl.so.2");
  }
  ASSERT_NE(loaded.api, nullptr) << loaded.why_missing;
  EXPECT_THAT(loaded.api->get_error_string(ncclInvalidUsage), testing::HasSubstr("invalid usage"));
}

}  // namespace
}  // namespace hocket::test
