#include "hocket/dlpack.hpp"
#include "tensor/samples.hpp"

namespace hocket::test {
namespace {

Tensor embedding_gradient() {
  return Tensor::sparse_coo(tensor_of(Sizes{3, 0, 3}, {1, 3}), counting({3, 2}), {4, 2});
}

/// `values`, all at the only place of a tensor, summed.
Tensor sum_at_one_place(const Tensor& values) {
  const Tensor indices = Tensor::zeros({1, values.numel()}, DType::int64);
  return Tensor::sparse_coo(indices, values, {1}).coalesce().values();
}

TEST(Sparse, CountsEachPartByItsOwnElementSize) {
  const Tensor sparse = embedding_gradient();
  EXPECT_EQ(sparse.layout(), Layout::sparse_coo);
  EXPECT_EQ(sparse.nnz(), 3);
  EXPECT_EQ(sparse.numel(), 8);
  EXPECT_EQ(sparse.stored_nbytes(), 3U * 8 + 6U * 4);
  EXPECT_EQ(take_tensors({sparse, sparse}, 96).size(), 1U);
  EXPECT_EQ(take_tensors({sparse, sparse}, 95).size(), 2U);
  EXPECT_EQ(take_tensors({sparse, counting({1})}, 96).size(), 2U);
}

TEST(Sparse, CoalescesRowsAndLeavesTheOriginalAlone) {
  const Tensor sparse = embedding_gradient();
  const Tensor merged = sparse.coalesce();
  EXPECT_EQ(elements_of<std::int64_t>(merged.indices()), (Sizes{0, 3}));
  EXPECT_EQ(elements_of(merged.values()), (Ints{2, 3, 4, 6}));
  EXPECT_TRUE(equal(sparse.to_dense(), tensor_of(Ints{2, 3, 0, 0, 0, 0, 4, 6}, {4, 2})));
  EXPECT_TRUE(equal(sparse.clone(), embedding_gradient()));
  EXPECT_NE(sparse.clone().values().data_ptr(), sparse.values().data_ptr());
  EXPECT_FALSE(equal(sparse, merged));
}

TEST(Sparse, SortsStridedPartsOfSeveralDimensions) {
  const Tensor pairs = tensor_of(Sizes{1, 0, 0, 2, 1, 0, 0, 1}, {4, 2});
  const Tensor values = counting({4, 2}).narrow(1, 1, 1).view({4});
  const Tensor sparse = Tensor::sparse_coo(pairs.transpose(0, 1), values, {2, 3});
  EXPECT_EQ(elements_of<std::int64_t>(sparse.coalesce().indices()), (Sizes{0, 0, 1, 1, 2, 0}));
  EXPECT_EQ(elements_of(sparse.to_dense()), (Ints{0, 7, 3, 6, 0, 0}));
}

TEST(Sparse, MayHaveNoEntriesOrEmptyOnes) {
  const Tensor none =
      Tensor::sparse_coo(Tensor::empty({1, 0}, DType::int64), counting({0, 2}), {2, 2});
  EXPECT_EQ(none.coalesce().nnz(), 0);
  EXPECT_EQ(elements_of(none.to_dense()), Ints(4));
  const Tensor hollow =
      Tensor::sparse_coo(Tensor::zeros({1, 2}, DType::int64), counting({2, 0}), {2, 0});
  EXPECT_EQ(hollow.coalesce().nnz(), 1);
}

TEST(Sparse, SumsByTheFixedTreeAndRoundsHalvesOnce) {
  // Added one by one from the left, every 1 would be lost against 2^24.
  EXPECT_EQ(elements_of<float>(sum_at_one_place(tensor_of<float>({0x1p24F, 1, 1, 1})))[0],
            0x1p24F + 2);
  std::vector<float> many(40, 1);
  many[0] = 0x1p24F;
  EXPECT_EQ(elements_of<float>(sum_at_one_place(tensor_of(many)))[0], 0x1p24F + 38);

  std::vector<std::uint16_t> ones(600, 0x3F80);
  const Tensor total = sum_at_one_place(Tensor::from_blob(ones.data(), {600}, DType::bfloat16));
  EXPECT_EQ(*static_cast<std::uint16_t*>(total.data_ptr()), 0x4416);  // 600
  EXPECT_FAILS(unsupported, sum_at_one_place(Tensor::zeros({2}, DType::float8_e4m3)), "summed");
}

TEST(Sparse, RefusesPartsThatDoNotFit) {
  const Tensor indices = tensor_of(Sizes{0, 4}, {1, 2});
  EXPECT_REFUSED(Tensor::sparse_coo(counting({1, 2}), counting({2}), {5}), "indices is int32");
  EXPECT_REFUSED(Tensor::sparse_coo(indices, counting({2}), {}), "indices is int64 [1, 2]");
  EXPECT_REFUSED(Tensor::sparse_coo(indices, counting({3}), {5, 3}), "expected sizes [2, 3]");
  EXPECT_REFUSED(Tensor::sparse_coo(indices, counting({2}), {4}), "indices[0][1] is 4");

  const Tensor sparse = Tensor::sparse_coo(indices, counting({2}), {5});
  sparse.indices().data_ptr<std::int64_t>()[0] = -1;
  EXPECT_REFUSED(sparse.to_dense(), "indices[0][0] is -1");
}

TEST(Sparse, RefusesWhatOnlyTheOtherLayoutHas) {
  const Tensor sparse = embedding_gradient();
  EXPECT_REFUSED(sparse.data_ptr(), "data_ptr: the tensor is sparse_coo");
  EXPECT_REFUSED(sparse.contiguous(), "to_dense()");
  EXPECT_REFUSED(sparse.view({8}), "view:");
  EXPECT_REFUSED(sparse.narrow(0, 0, 1), "narrow:");
  EXPECT_REFUSED(sparse.transpose(0, 1), "transpose:");
  EXPECT_REFUSED(counting({4, 2}).copy_(sparse), "copy_:");
  EXPECT_REFUSED(cat({sparse}), "cat:");
  EXPECT_REFUSED(to_dlpack(sparse), "to_dlpack:");
  EXPECT_REFUSED(counting({1}).nnz(), "nnz: the tensor is strided");
}

}  // namespace
}  // namespace hocket::test
