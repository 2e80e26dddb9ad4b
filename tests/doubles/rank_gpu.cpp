#include "doubles/rank_gpu.hpp"

#include <cstdlib>
#include <string>

#include "doubles/fake_cuda.hpp"
#include "hocket/cuda.hpp"

#ifdef HOCKET_HAS_NCCL
#include "doubles/fake_nccl.hpp"
#endif

namespace hocket::test {

namespace {

const RankGpu* living = nullptr;

/// NCCL refuses two ranks on one GPU unless it takes them to be on different hosts.
void let_nccl_share_gpus(int rank) {
  setenv("NCCL_HOSTID", ("rank" + std::to_string(rank)).c_str(), 1);
  for (const auto& [name, value] : {std::pair{"NCCL_NET", "Socket"},
                                    {"NCCL_IB_DISABLE", "1"},
                                    {"NCCL_NVLS_ENABLE", "0"},
                                    {"NCCL_MAX_CTAS", "2"}}) {
    setenv(name, value, 0);
  }
}

}  // namespace

bool RankGpu::is_doubled() {
  const char* value = std::getenv("HOCKET_TEST_DOUBLES");
  return value != nullptr && std::string_view(value) == "1";
}

RankGpu::RankGpu(int rank, int size) {
  if (is_doubled()) {
    // Odd ranks use their second device, so that work which falls back on the first shows.
    cuda_ = std::make_unique<FakeCuda>(2, 2 * rank);
    cuda_->set_device(rank % 2);
#ifdef HOCKET_HAS_NCCL
    nccl_ = std::make_shared<FakeNccl>(*cuda_);
#endif
  } else {
    const int count = detail::cuda_runtime().device_count();
    cuda::set_device({DeviceType::cuda, rank % count});
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    setenv("NCCL_RAS_ENABLE", "0", 0);
    if (size > count) {
      let_nccl_share_gpus(rank);
    }
  }
  living = this;
}

RankGpu::~RankGpu() { living = nullptr; }

FakeCuda& RankGpu::cuda() { return *living->cuda_; }
FakeNccl& RankGpu::nccl() { return *living->nccl_; }

}  // namespace hocket::test
