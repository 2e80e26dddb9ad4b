#include <dlpack/dlpack.h>

#include <thread>

#include "doubles/fake_cuda.hpp"
#include "doubles/gate.hpp"
#include "hocket/dlpack.hpp"
#include "tensor/gpu.hpp"
#include "tensor/samples.hpp"

namespace hocket::test {
namespace {

TEST(WithoutAGpu, CudaRequestsAreUnsupportedAndTheCpuStillWorks) {
  if (cuda::device_count() > 0) {
    GTEST_SKIP() << "this machine has a GPU";
  }
  const Tensor tensor = counting({2});
  EXPECT_FAILS(unsupported, Tensor::empty({0}, DType::int8, Device("cuda:0")),
               "CUDA was asked for, but this");
  EXPECT_FAILS(unsupported, tensor.to(DeviceType::cuda), "CUDA");
  EXPECT_FAILS(unsupported,
               Tensor::from_blob(tensor.data_ptr(), {2}, DType::int32, DeviceType::cuda), "CUDA");
  EXPECT_FAILS(unsupported, cuda::Stream(), "CUDA");
  EXPECT_FAILS(unsupported, cuda::pinned_empty({1}, DType::int8), "CUDA");
  EXPECT_FALSE(cuda::is_pinned(tensor));
  EXPECT_EQ(broadcast(tensor, {Device()})[0].data_ptr(), tensor.data_ptr());
}

class Cuda : public testing::Test {
 protected:
  AnyGpu any_gpu;
  const Device cpu;
  const Device gpu{DeviceType::cuda, 0};
  const Device last_gpu{DeviceType::cuda, cuda::device_count() - 1};  // The same if there is one.
};

TEST_F(Cuda, MakesTensorsOnTheCurrentDevice) {
  {
    const cuda::DeviceGuard guard(last_gpu);
    const Tensor tensor = Tensor::zeros({2, 2}, DType::int32, DeviceType::cuda);
    EXPECT_EQ(tensor.device(), last_gpu);
    EXPECT_EQ(elements_of(tensor), Ints(4));
    EXPECT_EQ(tensor.to(DeviceType::cuda).data_ptr(), tensor.data_ptr());
  }
  EXPECT_EQ(elements_of(counting({0}).to(last_gpu)), Ints{});
  EXPECT_EQ(elements_of(counting({}).to(last_gpu).clone()), Ints{0});
  EXPECT_EQ(cuda::current_device(), gpu);
}

TEST_F(Cuda, RefusesDevicesAndSizesThatDoNotExist) {
  EXPECT_REFUSED(counting({1}).to({DeviceType::cuda, cuda::device_count()}), "number of GPUs");
  EXPECT_REFUSED(cuda::Stream(cpu), "device is cpu; expected a GPU");
  EXPECT_FAILS(system, Tensor::empty({std::int64_t{1} << 50}, DType::int8, gpu), "cannot allocate");
  EXPECT_EQ(elements_of(counting({2}).to(gpu)), (Ints{0, 1}));
}

TEST_F(Cuda, CopiesViewsInEveryDirectionAndLeavesTheGapsAlone) {
  const std::vector<std::function<Tensor(const Tensor&)>> views{
      [](const Tensor& all) { return all.narrow(0, 3, 96).view({2, 6, 8}); },
      [](const Tensor& all) { return all.view({2, 8, 16}).narrow(1, 1, 6).narrow(2, 8, 8); },
      [](const Tensor& all) {
        return all.view({8, 8, 4}).narrow(1, 1, 6).narrow(2, 1, 2).transpose(0, 2);
      }};
  const cuda::StreamGuard first{cuda::Stream(gpu)};
  const cuda::StreamGuard second{cuda::Stream(last_gpu)};
  Tensor pattern = counting({1024});
  for (int index = 0; index < 1024; ++index) {
    pattern.data_ptr<std::int32_t>()[index] = static_cast<std::int32_t>(0x9E3779B1U * index);
  }
  for (const DType dtype : {DType::uint8, DType::bfloat16, DType::float32, DType::complex128}) {
    const Tensor source = Tensor::from_blob(pattern.data_ptr(), {256}, dtype);
    for (const auto& [from, to] : {std::pair{cpu, gpu}, {gpu, cpu}, {gpu, gpu}, {gpu, last_gpu}}) {
      for (std::size_t pairing = 0; pairing < 9; ++pairing) {
        const Tensor expected = Tensor::zeros({256}, dtype);
        const Tensor actual = Tensor::zeros({256}, dtype, to);
        views[pairing % 3](expected).copy_(views[pairing / 3](source));
        views[pairing % 3](actual).copy_(views[pairing / 3](source.to(from)));
        ASSERT_TRUE(equal(actual, expected)) << dtype << ' ' << from << ' ' << to << ' ' << pairing;
      }
    }
  }
}

TEST_F(Cuda, CopiesOverlappingViewsAndJoinsLists) {
  const Tensor line = counting({5}).to(gpu);
  line.narrow(0, 1, 4).copy_(line.narrow(0, 0, 4));
  EXPECT_EQ(elements_of(cat({line, line.narrow(0, 4, 1)})), (Ints{0, 0, 1, 2, 3, 3}));
  EXPECT_REFUSED(cat({line, counting({1})}), "tensors[1] is int32 [1] on cpu");
}

TEST_F(Cuda, KnowsPinnedMemoryAndWaitsForCopiesToIt) {
  const Tensor pinned = cuda::pinned_empty({4}, DType::int32);
  const Tensor source = counting({4}).to(gpu);
  EXPECT_EQ(elements_of(pinned.copy_(source)), (Ints{0, 1, 2, 3}));
  EXPECT_TRUE(cuda::is_pinned(pinned.narrow(0, 2, 1)));
  EXPECT_FALSE(cuda::is_pinned(pinned.clone()));
  EXPECT_FALSE(cuda::is_pinned(source));
}

TEST_F(Cuda, KeepsACurrentStreamPerThreadAndScope) {
  const cuda::Stream outer(last_gpu);
  const cuda::Stream foreign(last_gpu);
  {
    const cuda::StreamGuard guard(outer);
    EXPECT_EQ(cuda::current_device(), last_gpu);
    {
      const cuda::StreamGuard inner(cuda::Stream::wrap(foreign.native(), last_gpu));
      EXPECT_EQ(cuda::current_stream(), foreign);
      std::thread([&] { EXPECT_EQ(cuda::current_stream(last_gpu).native(), nullptr); }).join();
    }
    EXPECT_EQ(cuda::current_stream(), outer);
  }
  EXPECT_EQ(cuda::current_device(), gpu);
  EXPECT_EQ(cuda::current_stream(last_gpu).native(), nullptr);
  EXPECT_TRUE(foreign.is_completed());  // The wrapper did not destroy it.
}

TEST_F(Cuda, QueuesCopiesWithoutBlockingAndOrdersStreamsByEvents) {
  const Tensor source = counting({2, 2}).to(gpu);
  const Tensor middle = Tensor::empty({2, 2}, DType::int32, gpu);
  const Tensor result = Tensor::empty({2, 2}, DType::int32, gpu);
  const cuda::Stream producer(gpu);
  const cuda::Stream consumer(gpu);
  Gate gate(producer);

  const cuda::StreamGuard produce(producer);
  middle.copy_(source.transpose(0, 1));
  const cuda::Event produced(producer);
  consumer.wait(produced);
  const cuda::StreamGuard consume(consumer);
  result.copy_(middle);
  EXPECT_FALSE(produced.is_completed());
  EXPECT_FALSE(consumer.is_completed());

  gate.open();
  cuda::Event(consumer).synchronize();
  EXPECT_TRUE(produced.is_completed());
  EXPECT_EQ(elements_of(result), (Ints{0, 2, 1, 3}));
}

TEST_F(Cuda, OrdersACopyBetweenGpusOnTheStreamsOfBoth) {
  const Tensor first = counting({3}).to(gpu);
  const Tensor second = Tensor::zeros({3}, DType::int32, gpu);
  const Tensor source = Tensor::empty({3}, DType::int32, gpu);
  const Tensor target = Tensor::empty({3}, DType::int32, last_gpu);
  source.copy_(first);
  target.copy_(source);
  source.copy_(second);
  EXPECT_EQ(elements_of(target), (Ints{0, 1, 2}));
}

TEST_F(Cuda, SharesDeviceMemoryThroughDlpack) {
  const Tensor view = counting({2, 2}).to(last_gpu).transpose(0, 1);
  DLManagedTensor* managed = to_dlpack(view);
  EXPECT_EQ(managed->dl_tensor.device.device_type, kDLCUDA);
  const Tensor back = from_dlpack(managed);
  EXPECT_EQ(back.device(), last_gpu);
  EXPECT_EQ(back.data_ptr(), view.data_ptr());
  EXPECT_EQ(elements_of(back), (Ints{0, 2, 1, 3}));
}

TEST_F(Cuda, TellsGpusApartByUuid) {
  detail::CudaRuntime& runtime = detail::cuda_runtime();
  EXPECT_NE(runtime.uuid(0), detail::GpuUuid{});
  EXPECT_EQ(runtime.uuid(0) == runtime.uuid(last_gpu.index()), gpu == last_gpu);
}

TEST_F(Cuda, HoldsSparseTensors) {
  const Tensor indices = tensor_of(Sizes{2, 0, 2}, {1, 3});
  const Tensor sparse = Tensor::sparse_coo(indices, tensor_of(Ints{1, 2, 4}), {3}).to(gpu);
  EXPECT_EQ(sparse.coalesce().indices().device(), gpu);
  EXPECT_EQ(sparse.to_dense().device(), gpu);
  EXPECT_EQ(elements_of(sparse.coalesce().to_dense()), (Ints{2, 0, 5}));
  EXPECT_REFUSED(Tensor::sparse_coo(indices, sparse.values(), {3}), "on cpu, to go with indices");
}

TEST_F(Cuda, BroadcastsToDevicesAndReusesTheSource) {
  const Tensor source = counting({2, 3}).to(gpu).transpose(0, 1);
  const std::vector<Device> devices{last_gpu, cpu, gpu};
  const std::vector<Tensor> copies = broadcast(source, devices);
  for (std::size_t index = 0; index < devices.size(); ++index) {
    EXPECT_EQ(copies.at(index).device(), devices[index]);
    EXPECT_EQ(elements_of(copies[index]), (Ints{0, 3, 1, 4, 2, 5}));
  }
  EXPECT_EQ(copies[2].data_ptr(), source.data_ptr());
  EXPECT_REFUSED(broadcast(source, {cpu, Device("cuda:999")}), "cuda:999");
}

TEST_F(Cuda, BroadcastsMixedListsInTheirOwnOrder) {
  const Tensor sparse = Tensor::sparse_coo(tensor_of(Sizes{1}, {1, 1}), counting({1}), {2});
  const std::vector<Tensor> tensors{
      counting({3}).to(gpu),  tensor_of<double>({0.5}).to(gpu),
      sparse.to(gpu),         counting({2, 2}).to(gpu).transpose(0, 1),
      counting({50}).to(gpu), counting({0}),
      counting({2})};
  const std::vector<Device> devices{gpu, last_gpu, cpu};
  const auto copies = broadcast_coalesced(tensors, devices, 64);
  for (std::size_t device = 0; device < devices.size(); ++device) {
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      EXPECT_EQ(copies.at(device).at(index).device(), devices[device]);
      EXPECT_TRUE(equal(copies[device][index], tensors[index])) << device << ' ' << index;
    }
  }
  EXPECT_EQ(copies[0][3].data_ptr(), tensors[3].data_ptr());
}

}  // namespace
}  // namespace hocket::test
