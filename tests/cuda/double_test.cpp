// The double must notice the mistakes that other tests rely on it to notice.

#include "doubles/fake_cuda.hpp"
#include "doubles/gate.hpp"
#include "tensor/gpu.hpp"
#include "tensor/samples.hpp"

namespace hocket::test {
namespace {

class CudaDouble : public testing::Test {
 protected:
  FakeCuda fake;
  Tensor on_gpu = counting({4}).to(DeviceType::cuda);
  cuda::Stream stream;
  detail::StreamHandle handle = detail::handle_of(stream);
};

TEST_F(CudaDouble, FaultsWhenTheHostReadsDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH((void)+*static_cast<volatile int*>(on_gpu.data_ptr()), "");
}

TEST_F(CudaDouble, MovesNothingUntilTheStreamGetsThere) {
  const Tensor pinned = cuda::pinned_empty({4}, DType::int32).copy_(tensor_of(Ints(4, 7)));
  Gate gate(stream);
  fake.copy_async(pinned.data_ptr(), on_gpu.data_ptr(), 16, handle);
  EXPECT_EQ(elements_of(on_gpu), (Ints{0, 1, 2, 3}));  // The default stream overtakes it.
  EXPECT_EQ(elements_of(pinned), Ints(4, 7));
  gate.open();
  stream.synchronize();
  EXPECT_EQ(elements_of(pinned), (Ints{0, 1, 2, 3}));
}

TEST_F(CudaDouble, ReportsARaceWhicheverStreamWins) {
  fake.zero_async(on_gpu.data_ptr(), 16, handle);
  fake.zero_async(on_gpu.data_ptr(), 16, {});
  EXPECT_EQ(fake.take_violations(),
            std::vector<std::string>{"a write of 16 bytes on cuda:0 races with another stream"});
}

TEST_F(CudaDouble, ReportsAUseAfterFree) {
  void* scratch = fake.allocate_async(4, handle);
  Gate gate(stream);
  fake.free_async(scratch, handle);
  fake.zero_async(scratch, 4, handle);
  gate.open();
  EXPECT_EQ(fake.take_violations(),
            std::vector<std::string>{"hocket: device memory is used after it was freed"});
}

TEST_F(CudaDouble, RefusesWrongRangesDevicesAndHandles) {
  EXPECT_FAILS(system, fake.zero_async(on_gpu.data_ptr(), 17, handle), "run off a block of 16");
  EXPECT_FAILS(system, fake.zero_async(on_gpu.data_ptr(), 4, {1}), "not on that device");
  EXPECT_FAILS(system, fake.synchronize(detail::StreamHandle{1, handle.native}), "no such stream");
}

TEST_F(CudaDouble, SeesOneTransferPerBucketOfACoalescedBroadcast) {
  const std::size_t before = fake.transfers();
  broadcast_coalesced(std::vector<Tensor>(10, on_gpu), {Device("cuda:0"), Device("cuda:1")}, 80);
  EXPECT_EQ(fake.transfers() - before, 2U);
}

}  // namespace
}  // namespace hocket::test
