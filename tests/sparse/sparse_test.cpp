// broadcast and all_reduce of sparse tensors.

#include <algorithm>
#include <array>
#include <thread>

#include "support/job.hpp"

namespace hocket::test {
namespace {

HOCKET_CHANNEL_SUITE(Sparse);

using Places = std::vector<std::int64_t>;

template <class T>
Tensor tensor_of(std::vector<T> items, const Sizes& sizes) {
  return Tensor::from_blob(items.data(), sizes, detail::dtype_of<T>()).clone().to(test_device());
}

/// An embedding's gradient: `rows` of 1,000, whose elements count up from `first`.
Tensor gradient(const Places& rows, int first, std::int64_t width = 2) {
  const std::int64_t nnz = std::ssize(rows);
  return Tensor::sparse_coo(tensor_of(rows, {1, nnz}),
                            numbers(nnz * width, first).view({nnz, width}), {1000, width});
}

/// Rank r has 7r entries, some on one row and some on the rows of other ranks.
Tensor gradient_of(int rank, std::int64_t width = 2) {
  Places rows;
  for (int entry = 0; entry < 7 * rank; ++entry) {
    rows.push_back(999 - (entry * entry * (rank + 1) % 23));
  }
  return gradient(rows, 100 * rank, width);
}

Tensor zeros_of(const Sizes& sizes, std::int64_t sparse_dim, DType dtype = DType::int32) {
  Sizes value_sizes(sizes.begin() + sparse_dim - 1, sizes.end());
  value_sizes[0] = 0;
  return Tensor::sparse_coo(Tensor::empty({sparse_dim, 0}, DType::int64, test_device()),
                            Tensor::empty(value_sizes, dtype, test_device()), sizes);
}

TEST_P(Sparse, ASumIsCoalescedAndReachesEveryHandleButNotTheOldParts) {
  launch(2, [](Communicator& world) {
    const Tensor data = world.rank() == 0 ? gradient({5, 1, 5}, 0) : gradient({9, 1}, 10);
    const Tensor handle = data.data();
    const Tensor old_values = data.values();
    world.all_reduce(data);
    EXPECT_TRUE(equal(handle.indices(), tensor_of<std::int64_t>({1, 5, 9}, {1, 3})));
    EXPECT_TRUE(equal(handle.values(), tensor_of<int>({14, 16, 4, 6, 10, 11}, {3, 2})));
    EXPECT_EQ(handle.values().device(), old_values.device());
    EXPECT_TRUE(counts_from(old_values.view({-1}), 10 * world.rank()));
  });
}

TEST_P(Sparse, ASumEqualsTheDenseOne) {
  for (const int ranks : {1, 3, 4}) {
    launch(ranks, [](Communicator& world) {
      for (const std::int64_t width : {0, 1, 3'001}) {
        const Tensor data = gradient_of(world.rank(), width);
        const Tensor dense = data.to_dense();
        world.all_reduce(dense);
        world.all_reduce(data);
        EXPECT_TRUE(equal(data.to_dense(), dense)) << "width " << width;
        EXPECT_TRUE(equal(data, data.coalesce()));
      }
      const Tensor nothing = zeros_of({4, 5}, 2);
      world.all_reduce(nothing);
      EXPECT_EQ(nothing.nnz(), 0);
    });
  }
}

TEST_P(Sparse, FloatsAreAddedInOneOrderOnEveryRank) {
  launch(4, [](Communicator& world) {
    // (1e8 + 1) + (-1e8 + 1) is 0 in float32. Other orders give 1 or 2.
    const float own = std::array{1e8F, 1.0F, -1e8F, 1.0F}.at(world.rank());
    const Tensor places = tensor_of<std::int64_t>({2, 3, 0, 1}, {2, 2}).transpose(0, 1);
    const Tensor data = Tensor::sparse_coo(places, tensor_of<float>({own, 0.5F}, {2}), {3, 4});
    world.all_reduce_async(data).wait();
    EXPECT_TRUE(equal(data.indices(), tensor_of<std::int64_t>({0, 2, 1, 3}, {2, 2})));
    EXPECT_TRUE(equal(data.values(), tensor_of<float>({2.0F, 0.0F}, {2})));
  });
}

TEST_P(Sparse, ABroadcastCopiesTheEntriesAsStored) {
  launch(3, [](Communicator& world) {
    for (int root = 0; root < 3; ++root) {
      const Tensor data = gradient_of(world.rank(), 3'001);
      root == 1 ? void(world.broadcast_async(data, root).wait()) : world.broadcast(data, root);
      EXPECT_TRUE(equal(data, gradient_of(root, 3'001))) << "root " << root;
    }
  });
}

TEST_P(Sparse, LaterCallsCannotComeBetweenItsSteps) {
  launch(3, [](Communicator& world) {
    const Tensor expected = gradient_of(world.rank());
    world.all_reduce(expected);
    // Rank 0 queues everything at once, while rank 2 finishes each call before it makes the next.
    std::vector<Tensor> tensors;
    std::vector<Request> requests;
    std::this_thread::sleep_for(world.rank() * 20ms);
    for (int call = 0; call < 12; ++call) {
      tensors.push_back(call % 2 == 0 ? gradient_of(world.rank()) : numbers(5, call));
      requests.push_back(world.all_reduce_async(tensors.back()));
      if (world.rank() == 2) {
        requests.back().wait();
      }
    }
    for (int call = 0; call < 12; ++call) {
      requests[call].wait();
      EXPECT_TRUE(call % 2 == 0 ? equal(tensors[call], expected)
                                : counts_from(tensors[call], 3 * call, 3));
    }
  });
}

TEST_P(Sparse, MismatchesAreNamedAndLeaveTheTensorAlone) {
  launch(3, [](Communicator& world) {
    const auto expect = [&](const Tensor& usual, const Tensor& odd,
                            const std::vector<std::string>& words) {
      for (const bool sums : {true, false}) {
        Communicator group = world.split(0);
        const Tensor data = (group.rank() == 1 ? odd : usual).clone();
        const auto error = expect_error({.code = ErrorCode::mismatch, .words = words}, [&] {
          sums ? group.all_reduce(data) : group.broadcast(data, 0);
        });
        EXPECT_TRUE(error && std::ranges::count(error->ranks(), 1) == 1);
        EXPECT_TRUE(equal(data, group.rank() == 1 ? odd : usual));
      }
    };
    const Tensor usual = gradient_of(world.rank());
    expect(usual, numbers(2000, 0), {"(sparse int32", "(int32 x 2000"});
    expect(usual, zeros_of({1000, 2}, 1, DType::float32), {"sparse int32", "sparse float32"});
    expect(usual, zeros_of({2, 1000}, 1), {"[1000, 2]", "[2, 1000]"});
    expect(usual, zeros_of({1000, 2}, 2), {"1 sparse", "2 sparse"});
    expect(zeros_of({1, 1, 1, 1, 1, 1, 1, 1, 2}, 1), zeros_of({1, 1, 1, 1, 1, 1, 1, 1, 3}, 1),
           {"and 1 more"});
  });
}

TEST_P(Sparse, BadArgumentsAreRefusedAndTheGroupGoesOn) {
  launch(2, [](Communicator& world) {
    const Tensor data = gradient({3}, 0);
    expect_error({.code = ErrorCode::unsupported, .words = {"`op` is max", "sparse"}},
                 [&] { world.all_reduce(data, ReduceOp::max); });
    expect_error({.code = ErrorCode::unsupported, .words = {"is sparse"}},
                 [&] { world.reduce(data, 0); });
    expect_error({.code = ErrorCode::invalid_argument, .words = {"`root` is 2"}},
                 [&] { world.broadcast(data, 2); });
    const Tensor spoilt = gradient({3}, 0);
    spoilt.indices().copy_(tensor_of<std::int64_t>({1000}, {1, 1}));
    const ExpectedError out_of_range{.code = ErrorCode::invalid_argument, .words = {"is 1000"}};
    expect_error(out_of_range, [&] { world.all_reduce(spoilt); });
    expect_error(out_of_range, [&] { world.broadcast(spoilt, world.rank()); });

    world.all_reduce(data);
    EXPECT_TRUE(counts_from(data.values().view({-1}), 0, 2));
  });
}

}  // namespace
}  // namespace hocket::test
