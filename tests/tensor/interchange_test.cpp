// Names as text, and DLPack.

#include <dlpack/dlpack.h>

#include <sstream>
#include <unordered_set>
#include <utility>

#include "hocket/dlpack.hpp"
#include "hocket/reduce_op.hpp"
#include "tensor/samples.hpp"

namespace hocket::test {
namespace {

TEST(Names, ParseBackFromWhatTheyPrint) {
  for (std::size_t index = 0; index < detail::dtype_table.size(); ++index) {
    EXPECT_EQ(parse_dtype(to_string(static_cast<DType>(index))), static_cast<DType>(index));
  }
  for (int index = 0; index <= static_cast<int>(ReduceOp::bit_xor); ++index) {
    EXPECT_EQ(parse_reduce_op(to_string(static_cast<ReduceOp>(index))),
              static_cast<ReduceOp>(index));
  }
  std::ostringstream text;
  text << DType::bfloat16 << ' ' << ReduceOp::bit_or << ' ' << Device("cuda:1") << ' ' << Device()
       << ' ' << DeviceType::cuda << ' ' << Layout::sparse_coo;
  EXPECT_EQ(text.str(), "bfloat16 bit_or cuda:1 cpu cuda sparse_coo");
}

TEST(Names, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_dtype(" BF16 "), DType::bfloat16);
  EXPECT_EQ(parse_dtype("Float"), DType::float32);
  EXPECT_EQ(parse_reduce_op("MEAN"), ReduceOp::avg);
  EXPECT_EQ(parse_layout("Strided"), Layout::strided);
  EXPECT_EQ(Device(" CUDA : 3 "), Device(DeviceType::cuda, 3));
  const std::unordered_set<Device> devices{Device("cpu"), Device("cpu:0"), Device("cuda"),
                                           Device("cuda:0")};
  EXPECT_EQ(devices.size(), 3U);
}

TEST(Names, ListTheChoicesWhenWrong) {
  EXPECT_REFUSED(parse_dtype("float24"), "\"float24\"; expected one of boolean, int8,");
  EXPECT_REFUSED(parse_reduce_op(""), "sum, product");
  EXPECT_REFUSED(parse_device_type("tpu"), "cpu, cuda");
  EXPECT_REFUSED(Device(DeviceType::cuda, -2), "is -2");
  for (const char* text : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:4294967296", "cpu:1"}) {
    EXPECT_REFUSED(Device(text), "such as cuda:1") << text;
  }
}

TEST(Dlpack, SharesStridedViewsOfEveryDtype) {
  for (std::size_t index = 0; index < detail::dtype_table.size(); ++index) {
    const Tensor view = Tensor::zeros({3, 4}, static_cast<DType>(index)).narrow(1, 1, 2);
    const Tensor back = from_dlpack(to_dlpack(view));
    EXPECT_EQ(back.dtype(), view.dtype());
    EXPECT_EQ(back.data_ptr(), view.data_ptr());
    EXPECT_EQ(back.sizes(), view.sizes());
    EXPECT_EQ(back.strides(), view.strides());
  }
  EXPECT_EQ(elements_of(from_dlpack(to_dlpack(counting({})))), Ints{0});
  EXPECT_EQ(from_dlpack(to_dlpack(Tensor())).sizes(), Sizes{0});
}

TEST(Dlpack, TheVersionedStructCarriesReadOnly) {
  const std::vector<int> values{1, 2, 3};
  const Tensor fixed = Tensor::from_blob(values.data(), {values.size()}, DType::int32);
  const Tensor writable = fixed.clone();
  const Tensor back = from_dlpack(to_dlpack_versioned(fixed));
  EXPECT_EQ(back.data_ptr(), values.data());
  EXPECT_REFUSED(back.narrow(0, 0, 3).copy_(writable), "read-only");
  EXPECT_REFUSED(to_dlpack(fixed), "to_dlpack_versioned");
  EXPECT_EQ(from_dlpack(to_dlpack_versioned(writable)).copy_(fixed).data_ptr(),
            writable.data_ptr());

  DLManagedTensorVersioned* managed = to_dlpack_versioned(writable);
  EXPECT_EQ(std::exchange(managed->version.major, 2), 1);
  EXPECT_THROW(from_dlpack(managed), Error);
  managed->version.major = 1;
  EXPECT_TRUE(equal(from_dlpack(managed), fixed));
}

TEST(Dlpack, UsesTheStandardTypeCodes) {
  const auto code_and_bits = [](DType dtype) {
    DLManagedTensor* managed = to_dlpack(Tensor::empty({1}, dtype));
    Ints result{managed->dl_tensor.dtype.code, managed->dl_tensor.dtype.bits};
    managed->deleter(managed);
    return result;
  };
  EXPECT_EQ(code_and_bits(DType::boolean), (Ints{6, 8}));
  EXPECT_EQ(code_and_bits(DType::uint16), (Ints{kDLUInt, 16}));
  EXPECT_EQ(code_and_bits(DType::bfloat16), (Ints{kDLBfloat, 16}));
  EXPECT_EQ(code_and_bits(DType::complex128), (Ints{kDLComplex, 128}));
  EXPECT_EQ(code_and_bits(DType::float8_e4m3), (Ints{10, 8}));
  EXPECT_EQ(code_and_bits(DType::float8_e5m2), (Ints{12, 8}));
}

class DlpackImport : public testing::Test {
 protected:
  std::int32_t cells[5] = {9, 1, 2, 3, 4};
  std::int64_t shape[2] = {2, 2};
  int deletions = 0;
  DLManagedTensor managed{{cells, {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape, nullptr, 4},
                          &deletions,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST_F(DlpackImport, DeletesOnceAfterTheLastView) {
  Tensor column = from_dlpack(&managed).narrow(1, 1, 1);
  EXPECT_EQ(elements_of(column), (Ints{2, 4}));
  EXPECT_EQ(deletions, 0);
  column = {};
  EXPECT_EQ(deletions, 1);
}

TEST_F(DlpackImport, LeavesWhatItRefusesWithTheCaller) {
  std::int64_t backwards[2] = {-2, 1};
  managed.dl_tensor.strides = backwards;
  EXPECT_REFUSED(from_dlpack(&managed), "strides are [-2, 1]");
  managed.dl_tensor.device.device_type = kDLVulkan;
  EXPECT_FAILS(unsupported, from_dlpack(&managed), "device type is 7");
  managed.dl_tensor.dtype.lanes = 4;
  EXPECT_FAILS(unsupported, from_dlpack(&managed), "4 lanes");
  managed.dl_tensor.shape = nullptr;
  EXPECT_REFUSED(from_dlpack(&managed), "shape is null");
  EXPECT_REFUSED(from_dlpack(static_cast<DLManagedTensor*>(nullptr)), "managed is null");
  EXPECT_EQ(deletions, 0);
}

}  // namespace
}  // namespace hocket::test
