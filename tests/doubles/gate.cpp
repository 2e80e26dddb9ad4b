#include "doubles/gate.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <utility>

#include "doubles/fake_cuda.hpp"
#include "tensor/gpu.hpp"

namespace hocket::test {

Gate::Gate(cuda::Stream stream) : stream_(std::move(stream)) {
  if (auto* fake = dynamic_cast<FakeCuda*>(&detail::cuda_runtime())) {
    fake->enqueue(detail::handle_of(stream_),
                  {.step = [flag = flag_] { return flag->load() != 0; }, .waits_for_host = true});
    return;
  }
  // Only the driver has this call. With no flags it waits for the value or a greater one.
  using Wait = int (*)(CUstream_st* stream, void* address, std::uint32_t value, unsigned flags);
  const auto wait =
      reinterpret_cast<Wait>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamWaitValue32_v2"));
  const cuda::DeviceGuard guard(stream_.device());
  EXPECT_EQ(wait(stream_.native(), flag_, 1, 0), 0);
}

}  // namespace hocket::test
