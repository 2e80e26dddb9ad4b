#include <limits>

#include "tensor/access.hpp"
#include "tensor/samples.hpp"

namespace hocket::test {
namespace {

constexpr std::int64_t huge = std::int64_t{1} << 40;

TEST(Tensor, TakesSizesHoweverTheyAreSpelt) {
  enum { rows = 2 };
  const std::vector<std::size_t> counts{7, 2, 3};
  const std::initializer_list<std::int64_t> listed{2, 3};
  const Tensor matrix = Tensor::zeros({rows, counts.size()}, DType::int8);
  EXPECT_EQ(matrix.sizes(), Sizes(listed));
  EXPECT_EQ(matrix.view({counts.begin() + 1, counts.end()}).sizes(), matrix.sizes());
  EXPECT_EQ(matrix.reshape(listed).sizes(), matrix.sizes());
  EXPECT_EQ(Tensor::empty({}, DType::int8).sizes(), Sizes());
  EXPECT_EQ(Tensor::empty({{}}, DType::int8).sizes(), Sizes{0});
}

TEST(Tensor, CountsElementsAndBytesOfViewsToo) {
  const Tensor matrix = Tensor::zeros({4, 6}, DType::float64);
  EXPECT_EQ(matrix.strides(), (Sizes{6, 1}));
  EXPECT_EQ(elements_of<double>(matrix), std::vector<double>(24));
  const Tensor columns = matrix.narrow(-1, 1, 2);
  EXPECT_EQ(columns.numel(), 8);
  EXPECT_EQ(columns.itemsize(), 8U);
  EXPECT_EQ(columns.nbytes(), 64U);
  EXPECT_EQ(columns.data_ptr<double>(), matrix.data().data_ptr<double>() + 1);
  EXPECT_EQ(detail::extent_in_bytes(columns), 20U * 8);
  EXPECT_FALSE(columns.is_contiguous());
  EXPECT_TRUE(columns.narrow(0, 4, 0).is_contiguous());
  EXPECT_EQ(Tensor::empty({}, DType::int8).numel(), 1);
}

TEST(Tensor, IsEmptyByDefaultAndAfterAMove) {
  std::vector<Tensor> handles{Tensor(), counting({3})};
  const Tensor taken = std::move(handles[1]);
  for (const Tensor& tensor : handles) {
    EXPECT_EQ(tensor.sizes(), Sizes{0});
    EXPECT_TRUE(equal(tensor.clone(), Tensor::empty({0}, DType::float32)));
  }
}

TEST(Tensor, ViewsKeepTheStorageAliveAndKnowWhetherItIsBorrowed) {
  std::int32_t cells[4] = {1, 2, 3, 4};
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watch = owner;
  Tensor view =
      detail::TensorAccess::adopt(cells, std::move(owner), {4}, DType::int32).narrow(0, 1, 2);
  EXPECT_FALSE(watch.expired());
  EXPECT_FALSE(detail::TensorAccess::is_borrowed(view));
  view = Tensor::from_blob(cells, {4}, DType::int32).view({2, 2});
  EXPECT_TRUE(watch.expired());
  EXPECT_TRUE(detail::TensorAccess::is_borrowed(view));
  EXPECT_FALSE(detail::TensorAccess::is_borrowed(view.clone()));
}

TEST(Tensor, CopiesOnlyWhenItMust) {
  const Tensor matrix = counting({2, 3});
  EXPECT_EQ(matrix.contiguous().data_ptr(), matrix.data_ptr());
  EXPECT_EQ(matrix.to(DeviceType::cpu).data_ptr(), matrix.data_ptr());
  EXPECT_EQ(matrix.reshape({-1, 2}).data_ptr(), matrix.data_ptr());
  EXPECT_NE(matrix.clone().data_ptr(), matrix.data_ptr());
  EXPECT_EQ(elements_of(matrix.transpose(0, 1).reshape({6})), (Ints{0, 3, 1, 4, 2, 5}));
}

TEST(Tensor, TransposesAcrossManyTiles) {
  const Ints turned = elements_of(counting({3, 37, 141}).transpose(0, 2));
  for (int index = 0; index < 3 * 37 * 141; ++index) {
    ASSERT_EQ(turned[index], index % 3 * 37 * 141 + index / 3 % 37 * 141 + index / (3 * 37));
  }
  const Ints flipped = elements_of(counting({37, 141}).transpose(0, 1));
  for (int index = 0; index < 37 * 141; ++index) {
    ASSERT_EQ(flipped[index], index % 37 * 141 + index / 37);
  }
}

TEST(Tensor, ComparesBitsSizesAndDtype) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(equal(tensor_of<float>({nan}), tensor_of<float>({nan})));
  EXPECT_FALSE(equal(tensor_of<float>({0.0F}), tensor_of<float>({-0.0F})));
  EXPECT_FALSE(equal(tensor_of<float>({0}), counting({1})));
  EXPECT_FALSE(equal(counting({2, 3}), counting({3, 2})));
  EXPECT_TRUE(equal(counting({2, 2}).transpose(0, 1), tensor_of(Ints{0, 2, 1, 3}, {2, 2})));
}

TEST(Tensor, HandlesViewsBeyondFourGibWithoutVisitingTheirElements) {
  std::byte unread{};
  const Tensor matrix = Tensor::from_blob(&unread, {1 << 20, 1 << 20}, DType::float32);
  EXPECT_EQ(matrix.nbytes(), static_cast<std::size_t>(4 * huge));
  EXPECT_FALSE(detail::overlaps_itself(matrix.transpose(0, 1)));
  EXPECT_FALSE(detail::overlap(matrix.narrow(1, 0, 1000), matrix.narrow(1, 1000, 5)));
  EXPECT_TRUE(detail::overlap(matrix.narrow(1, 0, 1000), matrix.narrow(1, 999, 5)));
}

TEST(Tensor, RefusesBadArgumentsByName) {
  const Tensor matrix = counting({2, 3});
  void* data = matrix.data_ptr();
  EXPECT_REFUSED(Tensor::empty({2, -3}, DType::int8), "sizes are [2, -3]");
  EXPECT_REFUSED(Tensor::empty({huge, huge}, DType::int8), "overflow");
  EXPECT_REFUSED(Tensor::empty({0, huge, huge}, DType::int8), "overflow");
  EXPECT_REFUSED(Tensor::empty({huge << 20}, DType::complex128), "overflow");
  EXPECT_REFUSED(Tensor::empty({1}, DType{99}), "dtype is 99");
  EXPECT_REFUSED(Tensor::from_blob(nullptr, {1}, DType::int8), "pointer is null");
  EXPECT_REFUSED(Tensor::from_blob(data, {2}, {-1}, DType::int8), "strides are [-1]");
  EXPECT_REFUSED(Tensor::from_blob(data, {2}, {1, 1}, DType::int8), "strides are [1, 1]");
  EXPECT_REFUSED(Tensor::from_blob(data, {huge}, {huge}, DType::int8), "overflow");
  EXPECT_REFUSED(matrix.data_ptr<float>(), "T is float32; expected the tensor's dtype, int32");
  EXPECT_REFUSED(matrix.view({4, -1}), "6 elements");
  EXPECT_REFUSED(matrix.view({0, -1}), "6 elements");
  EXPECT_REFUSED(matrix.reshape({-1, -1}), "at most one -1");
  EXPECT_REFUSED(matrix.transpose(0, 1).view({6}), "use reshape");
  EXPECT_REFUSED(matrix.transpose(0, 2), "dim is 2; expected -2 to 1");
  EXPECT_REFUSED(matrix.narrow(1, 2, 2), "start is 2 and length is 2");
  EXPECT_REFUSED(matrix.narrow(1, 1, std::numeric_limits<std::int64_t>::max()), "3 indices");
  EXPECT_REFUSED(counting({}).narrow(0, 0, 1), "no dimensions");
  EXPECT_REFUSED(matrix.copy_(counting({3, 2})), "source is int32 [3, 2]");
  EXPECT_REFUSED(Tensor::from_blob(data, {2}, {0}, DType::int32).copy_(counting({2})),
                 "overlaps itself");
  EXPECT_EQ(elements_of(matrix), (Ints{0, 1, 2, 3, 4, 5}));
}

TEST(TensorLists, CatJoinsAlongAnyDimension) {
  const Tensor joined =
      cat({counting({2, 1}), counting({2, 0}), counting({2, 2}).transpose(0, 1)}, -1);
  EXPECT_TRUE(equal(joined, tensor_of(Ints{0, 0, 2, 1, 1, 3}, {2, 3})));
  EXPECT_REFUSED(cat({}), "tensors is empty");
  EXPECT_REFUSED(cat({counting({2, 1}), counting({2, 2})}), "tensors[1] has sizes [2, 2]");
  EXPECT_REFUSED(cat({counting({2, 1}), counting({2})}, 1), "tensors[1] has sizes [2]");
  EXPECT_REFUSED(cat({counting({1}), Tensor()}), "tensors[1] is float32");
}

TEST(TensorLists, UnflattenGivesViewsOfWhatFlattenJoined) {
  const std::vector<Tensor> parts{counting({2, 2}).transpose(0, 1), counting({0, 3}), counting({})};
  const Tensor flat = flatten_dense_tensors(parts);
  EXPECT_EQ(elements_of(flat), (Ints{0, 2, 1, 3, 0}));
  const std::vector<Tensor> views = unflatten_dense_tensors(flat, parts);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    EXPECT_TRUE(equal(views.at(index), parts[index]));
  }
  EXPECT_EQ(views[2].data_ptr<std::int32_t>(), flat.data_ptr<std::int32_t>() + 4);
  EXPECT_REFUSED(unflatten_dense_tensors(counting({6}), parts), "expected [5]");
}

TEST(TensorLists, TakeTensorsFillsBucketsOfOneKindInOrder) {
  const Tensor other = Tensor::empty({7}, DType::int8);
  std::vector<Sizes> counts;
  for (const auto& bucket : take_tensors({counting({1}), other, counting({3}), counting({9}), other,
                                          counting({0}), counting({2})},
                                         16)) {
    counts.emplace_back();
    for (const Tensor& tensor : bucket) {
      counts.back().push_back(tensor.numel());
    }
  }
  EXPECT_EQ(counts, (std::vector<Sizes>{{1, 3}, {7, 7}, {9}, {0, 2}}));
  EXPECT_TRUE(take_tensors({}, 16).empty());
}

}  // namespace
}  // namespace hocket::test
